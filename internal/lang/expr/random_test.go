package expr

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
)

func TestRuntimeFunctionsAreTheDeclaredOnes(t *testing.T) {
	isPure := func(name string) bool { return builtins[name].uses == 0 }
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(builtins)), isPure)
	if !slices.Equal(names, syntax.RuntimeFunctions) {
		t.Errorf("builtins has %v, but syntax.RuntimeFunctions lists %v", names, syntax.RuntimeFunctions)
	}
}

func TestDistributions(t *testing.T) {
	const draws = 20_000
	for source, want := range map[string][2]float64{
		`uniform(2, 8)`:               {5, math.Sqrt(3)},
		`exponential(2)`:              {2, 2},
		`normal(-10, 3)`:              {-10, 3},
		`lognormal(4, 0.5)`:           {4.533, 2.416},
		`random_int(1, 6)`:            {3.5, 1.708},
		`pick([0, 10])`:               {5, 5},
		`normal(0, 1) - normal(0, 1)`: {0, math.Sqrt2},
	} {
		e, env := compiled(t, source, testScope()), testEnv()
		var sum, squares float64
		for env.Draw = range draws {
			x, err := e.Float(env)
			if err != nil {
				t.Fatal(err)
			}
			sum, squares = sum+x, squares+x*x
		}
		mean := sum / draws
		deviation := math.Sqrt(squares/draws - mean*mean)
		if math.Abs(mean-want[0]) > 0.03*want[1] || math.Abs(deviation-want[1]) > 0.03*want[1] {
			t.Errorf("%s: mean %v and deviation %v, want %v", source, mean, deviation, want)
		}
	}
}

func TestDurationsStayInRange(t *testing.T) {
	for source, want := range map[string][2]time.Duration{
		`uniform("1s", "3s")`:   {time.Second, 3 * time.Second},
		`normal("1ms", "1s")`:   {0, 10 * time.Second},
		`lognormal("99d", 500)`: {0, math.MaxInt64},
	} {
		e, env := compiled(t, source, testScope()), testEnv()
		for env.Draw = range 500 {
			d, err := e.Duration(env)
			v, _ := e.Eval(env)
			seen, _ := value.Parse(v.String()).AsDuration()
			if err != nil || d < want[0] || d > want[1] || seen != d {
				t.Fatalf("%s: %v, seen as %v (%v)", source, d, v, err)
			}
		}
	}
}

func drawn(t *testing.T, source string, change func(*Scope, *Env)) string {
	t.Helper()
	s, env := testScope(), testEnv()
	change(s, env)
	v, err := compiled(t, source, s).Eval(env)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := v.AsString()
	return text
}

func TestWhatADrawDependsOn(t *testing.T) {
	const source = `random_int(0, 1e15)`
	same := func(*Scope, *Env) {}
	first := drawn(t, source, same)
	for _, other := range []string{"(  random_int( 0,\n1e15 ))", `abs(try(random_int(0, 1e15)))`} {
		if got := drawn(t, other, func(_ *Scope, env *Env) { env.Nonce++ }); got != first {
			t.Errorf("%s drew %s, want %s", other, got, first)
		}
	}
	for name, change := range map[string]func(*Scope, *Env){
		"seed":  func(_ *Scope, env *Env) { env.Seed++ },
		"turn":  func(_ *Scope, env *Env) { env.Draw++ },
		"place": func(s *Scope, _ *Env) { s.Address += "2" },
	} {
		if drawn(t, source, change) == first {
			t.Errorf("the %s changes nothing", name)
		}
	}
	const distinctIDs = `length(distinct(flatten([for a in range(5) : [for b in range(5) : uuid()]])))`
	if got := drawn(t, distinctIDs, same); got != "25" {
		t.Errorf("nested loops drew %s different values", got)
	}
	id := drawn(t, `uuid()`, same)
	if parsed, err := uuid.Parse(id); err != nil || parsed.Version() != 4 ||
		id == drawn(t, `uuid()`, func(_ *Scope, env *Env) { env.Nonce++ }) {
		t.Errorf("uuid %s is malformed or repeats between runs (%v)", id, err)
	}
}

func TestEveryFakeFollowsItsDraw(t *testing.T) {
	for kind := range fakeKinds {
		seen := map[string]bool{}
		for seed := range uint64(20) {
			in := invocation{args: [3]value.Value{value.String(kind)}, env: &Env{Seed: seed}}
			first, err := fake(in)
			if again, _ := fake(in); err != nil || !first.Equal(again) {
				t.Fatalf("%s: %s, then %s (%v)", kind, first, again, err)
			}
			seen[first.String()] = true
		}
		if len(seen) < 10 {
			t.Errorf("%s: only %d values from 20 seeds", kind, len(seen))
		}
	}
}
