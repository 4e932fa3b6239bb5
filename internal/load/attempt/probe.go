package attempt

import (
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// JudgeProbe evaluates a probe's condition on the result in env. The failure is that of the condition's expression.
func JudgeProbe(probe *program.Action, env *expr.Env) (result state.Probe, f Failure) {
	held, err := probe.Condition.StrictBool(env)
	if err != nil {
		f = ExprFailure(err)
	}
	result.Held, result.Empty = held, expr.IsEmptyListError(err)
	if result.Empty {
		f.Message = "the probe's answer was empty: " + f.Message +
			". Correct the query or, if an empty answer is good, begin the condition with length(...) == 0 ||"
	}
	result.Margin = probe.Margin.Evaluate(env, held)
	return result, f
}
