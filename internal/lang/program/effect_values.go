package program

import (
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
)

// AppendValues appends the value of each of Set, Put, Outcomes and Measures. The last two are numbers or null.
func (e *Effects) AppendValues(values []value.Value, env *expr.Env) ([]value.Value, error) {
	for _, set := range e.Set {
		x, err := set.Value.Eval(env)
		if err != nil {
			return values, err
		}
		values = append(values, x)
	}
	for _, put := range e.Put {
		x, err := put.eval(env)
		if err != nil {
			return values, err
		}
		values = append(values, x)
	}
	values, err := appendNumbers(values, e.Outcomes, env)
	if err != nil {
		return values, err
	}
	return appendNumbers(values, e.Measures, env)
}

func appendNumbers(values []value.Value, exprs []NamedExpr, env *expr.Env) ([]value.Value, error) {
	for _, named := range exprs {
		x, err := named.Value.Eval(env)
		if err != nil {
			return values, err
		}
		if !x.IsNull() {
			number, err := x.AsFloat()
			if err != nil {
				return values, &expr.Error{Range: named.Value.Range(), Message: named.Name + " must be a number or null"}
			}
			x = value.Float(number)
		}
		values = append(values, x)
	}
	return values, nil
}
