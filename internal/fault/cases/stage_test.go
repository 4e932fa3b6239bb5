package cases

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// fakeService is a Harness on virtual time. Each dependency has the one call "GET /", which takes 1 ms.
type fakeService struct {
	// session reports whether it succeeded.
	session         func(*fakeService) bool
	failsLaterCalls bool

	now      time.Duration
	faults   Case
	log      CallLog
	progress []string
	// failures counts consecutive failures by dependency, and openUntil is when its breaker lets a call through.
	failures  map[string]int
	openUntil map[string]time.Duration
}

func (s *fakeService) Now() time.Duration { return s.now }
func (s *fakeService) Progress(done, known int) {
	s.progress = append(s.progress, fmt.Sprintf("%d/%d", done, known))
}
func (s *fakeService) Sleep(d time.Duration) error { s.now += d; return nil }

func (s *fakeService) RunPass(c Case) (Pass, error) {
	s.faults, s.log = c, nil
	ok := s.session(s)
	return Pass{s.log, func(Observations) bool { return ok }}, nil
}

// send returns the fault that the call got, or "". A held call times out after 200 ms.
func (s *fakeService) send(dependency string) state.FaultKind {
	c := proxymsg.Call{
		Dependency: dependency, Method: "GET", Path: "/", Occurrence: len(s.log.toDependency(dependency)) + 1,
		Start: time.Unix(0, int64(s.now)),
	}
	for _, f := range s.faults {
		if f.Dependency == dependency && (f.Occurrence == c.Occurrence || s.failsLaterCalls && f.Occurrence < c.Occurrence) {
			c.Injected = f.Kind
		}
	}
	s.now += time.Millisecond
	if s.failsLaterCalls && c.Injected == state.FaultTimeout {
		s.now, c.GaveUp = s.now+199*time.Millisecond, true
	}
	c.End = time.Unix(0, int64(s.now))
	s.log = append(s.log, c)
	return c.Injected
}

func (s *fakeService) call(dependency string) bool { return s.send(dependency) == "" }

// guarded makes 3 attempts, 50 and 100 ms apart, behind a breaker that 6 failures open for 2 s.
func (s *fakeService) guarded(dependency string) bool {
	for attempt := 0; attempt < 3 && s.now >= s.openUntil[dependency]; attempt++ {
		s.now += time.Duration(attempt) * 50 * time.Millisecond
		if s.call(dependency) {
			s.failures[dependency] = 0
			return true
		}
		s.failures[dependency]++
		if s.failures[dependency] >= 6 {
			s.openUntil[dependency] = s.now + 2*time.Second
		}
	}
	return false
}

func settings(stage program.Stage, atOnce int, dependencies string) *program.TestFaults {
	names := strings.Split(dependencies, "")
	return &program.TestFaults{
		Stage: stage, Dependencies: names, AllDependencies: names, Kinds: state.FaultKinds[:4], AtOnce: atOnce,
		MaxCases: 10_000, MaxSessions: 20, Recovery: time.Minute,
	}
}

func run(f *program.TestFaults, session func(*fakeService) bool) (StageResult, error) {
	return Run(f, nil, &fakeService{
		session: session, failsLaterCalls: f.Stage != program.StageIsolated, failures: map[string]int{},
		openUntil: map[string]time.Duration{},
	})
}

func callEach(names string) func(*fakeService) bool {
	return func(s *fakeService) bool {
		for name := range strings.SplitSeq(names, "") {
			s.call(name)
		}
		return true
	}
}

// verdicts counts cases by verdict.
type verdicts = map[Verdict]int

func TestCaseCounts(t *testing.T) {
	once := true
	for _, c := range []struct {
		name    string
		faults  *program.TestFaults
		session func(*fakeService) bool
		want    verdicts
	}{
		{"two independent calls", settings(program.StageIsolated, 2, "ab"), callEach("ab"), verdicts{Passed: 1 + 2*4 + 4*4}},
		{"three independent calls", settings(program.StageIsolated, 3, "abc"), callEach("abc"), verdicts{Passed: 5 * 5 * 5}},
		{"a repeat is no retry", settings(program.StageIsolated, 2, "a"), callEach("aa"), verdicts{Passed: 1 + 2*4 + 4*4}},
		{"a chain has no combinations", settings(program.StageIsolated, 3, "abc"),
			func(s *fakeService) bool { return s.call("a") && s.call("b") && s.call("c") }, verdicts{Passed: 1, Failed: 3 * 4}},
		{"a gate before two calls", settings(program.StageIsolated, 3, "abc"),
			func(s *fakeService) bool { return s.call("a") && callEach("bc")(s) }, verdicts{Passed: 1 + 2*4 + 4*4, Failed: 4}},
		{"a fallback", settings(program.StageIsolated, 2, "ab"),
			func(s *fakeService) bool { return s.call("a") || s.call("b") }, verdicts{Passed: 1 + 4, Failed: 4 * 4}},
		{"a fallback for one kind", settings(program.StageIsolated, 2, "ab"),
			func(s *fakeService) bool { return s.send("a") != state.FaultTimeout || s.call("b") }, verdicts{
				Passed: 1 + 4, Failed: 4,
			}},
		{"a retried call is not combined", settings(program.StageIsolated, 2, "ab"),
			func(s *fakeService) bool { return s.guarded("a") && callEach("b")(s) }, verdicts{Passed: 1 + 4, Retried: 4}},
		{"a cached call is missed", settings(program.StageIsolated, 2, "a"),
			func(s *fakeService) bool { once = once && !s.call("a"); return true }, verdicts{Passed: 1, Missed: 4}},
		{"open breakers affect no later case", settings(program.StageIntegrated, 2, "ab"),
			func(s *fakeService) bool { return s.guarded("a") || s.guarded("b") }, verdicts{Passed: 1 + 4, Failed: 4 * 4}},
		{"nor do those that one session opens", settings(program.StageIntegrated, 2, "ab"),
			func(s *fakeService) bool {
				s.failures["a"], s.failures["b"] = 5, 5
				return s.guarded("a") || s.guarded("b")
			}, verdicts{Passed: 1 + 4, Failed: 4 * 4}},
	} {
		found, err := run(c.faults, c.session)
		got := verdicts{}
		for _, result := range found.Cases {
			got[result.Verdict]++
		}
		if err != nil || fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%s: got %v, %v; want %v", c.name, got, err, c.want)
		}
	}
}

func TestOnlyTheSmallestFailingCasesAreMinimal(t *testing.T) {
	found, _ := run(settings(program.StageIsolated, 3, "abc"), func(s *fakeService) bool {
		a, b, c := s.send("a"), s.send("b"), s.send("c")
		return c != state.FaultReset && (a != state.FaultError || b != state.FaultTimeout)
	})
	var minimal []string
	for _, result := range found.Cases {
		if result.Minimal {
			minimal = append(minimal, result.Injected.String())
		}
	}
	if want := []string{"c:GET /=reset", "a:GET /=error + b:GET /=timeout"}; !slices.Equal(minimal, want) {
		t.Errorf("minimal %q, want %q", minimal, want)
	}
}

func TestAFallbackThatIsNeverFailedIsNamed(t *testing.T) {
	found, err := run(settings(program.StageIsolated, 1, "ab"), func(s *fakeService) bool {
		return s.call("a") || s.call("b")
	})
	if got := fmt.Sprint(found.Unreached); err != nil || got != "[b:GET /]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestMechanismMeasuresRetriesAndTheBreaker(t *testing.T) {
	found, err := run(settings(program.StageMechanism, 1, "a"), func(s *fakeService) bool { return s.guarded("a") })
	if err != nil || len(found.Cases) != 5 {
		t.Fatal(found, err)
	}
	for _, result := range found.Cases[1:] {
		o := result.Observed
		got := fmt.Sprint(*o.Attempts, o.BackoffMS, *o.CircuitOpenedAfter, *o.RecoveredAfterMS)
		if got != "3 [50 100] 6 2000" {
			t.Errorf("%s: got %s", result.Injected, got)
		}
		held := result.Injected[0].Kind == state.FaultTimeout
		if held != (o.GaveUpAfterMS != nil) || held && *o.GaveUpAfterMS != 200 {
			t.Errorf("%s: gave up after %v", result.Injected, o.GaveUpAfterMS)
		}
	}
}

func TestMechanismLeavesNullWhatItDidNotSee(t *testing.T) {
	found, _ := run(settings(program.StageMechanism, 1, "a"), callEach("aa"))
	o := found.Cases[1].Observed
	if o.Calls != 2 || o.Attempts != nil || o.CircuitOpenedAfter != nil || o.RecoveredAfterMS != nil {
		t.Errorf("got %+v", o)
	}
}

func TestAStageStopsWithItsCause(t *testing.T) {
	few, shortRecovery := settings(program.StageIsolated, 3, "abc"), settings(program.StageIntegrated, 1, "a")
	few.MaxCases, shortRecovery.Recovery = 12, time.Second
	for want, c := range map[string]struct {
		faults  *program.TestFaults
		session func(*fakeService) bool
	}{
		"at least 13 cases (125 if":     {few, callEach("abc")},
		"dependency.b was never called": {settings(program.StageIsolated, 1, "ab"), callEach("a")},
		"dependency.c was never called": {settings(program.StageMechanism, 1, "ac"), callEach("a")},
		"not called again within 1s": {shortRecovery, func(s *fakeService) bool {
			s.failures["a"] = 5
			return s.guarded("a")
		}},
	} {
		if _, err := run(c.faults, c.session); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if found, err := run(few, func(*fakeService) bool { return false }); !errors.Is(err, errFaultFree) ||
		len(found.Cases) != 1 {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestParseCaseRoundTrips(t *testing.T) {
	for _, text := range []string{"a:*=error", "a:GET /x=1/{id}:go#12=reset + b:POST /it's=open_circuit"} {
		if c, err := ParseCase(text); err != nil || c.String() != text {
			t.Errorf("%s: got %s, %v", text, c, err)
		}
	}
	for _, text := range []string{"a", "a:GET /", "a:/x=reset", "a:GET /=reset + a:GET /=error"} {
		if c, err := ParseCase(text); err == nil {
			t.Errorf("%s was read as %s", text, c)
		}
	}
}

func TestProgressIsCompleteOnlyAtTheEnd(t *testing.T) {
	f, s := settings(program.StageIsolated, 2, "ab"), &fakeService{session: callEach("ab")}
	f.Kinds = f.Kinds[:1]
	if _, err := Run(f, nil, s); err != nil || fmt.Sprint(s.progress) != "[1/3 2/3 3/4 4/4]" {
		t.Errorf("got %v, %v", s.progress, err)
	}
}
