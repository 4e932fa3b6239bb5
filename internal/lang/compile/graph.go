package compile

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/lang/program"
)

// takesTime reports whether a step acts, waits or thinks, itself or in a
// behavior that it calls.
func (g *stepCompiler) takesTime(step *program.Step) bool {
	if step.Wait != nil {
		return true
	}
	if step.Think != nil {
		v, _ := step.Think.Constant()
		if d, err := v.AsDuration(); err != nil || d > 0 {
			return true
		}
	}
	return slices.ContainsFunc(step.Do, func(item program.DoEntry) bool {
		return item.Behavior == nil || slices.ContainsFunc(item.Behavior.Steps, func(s *program.Step) bool { return !g.instant[s] })
	})
}

// checkLoops reports each circle of steps that a client could go round for ever
// in one instant.
func (g *stepCompiler) checkLoops(steps []*program.Step) {
	visited := map[*program.Step]bool{}
	var visit func(step *program.Step, path []string)
	visit = func(step *program.Step, path []string) {
		if i := slices.Index(path, step.Name); i >= 0 {
			g.Errorf(g.sources[step].Range, "Endless loop",
				"step.%s -> step.%s neither acts nor lets time pass. Give one of these steps an action, a wait or a think time.",
				strings.Join(path[i:], " -> step."), step.Name)
		}
		if visited[step] || !g.instant[step] {
			return
		}
		visited[step] = true
		for _, next := range step.Successors() {
			visit(next, append(path, step.Name))
		}
	}
	for _, step := range steps {
		visit(step, nil)
	}
}

// checkReach reports steps that never run: a step does not fall through to the
// one below it, which is easy to expect.
func (g *stepCompiler) checkReach(steps []*program.Step) {
	if !g.complete || len(steps) == 0 {
		return
	}
	linked := map[*program.Step]bool{steps[0]: true}
	for queue := steps[:1:1]; len(queue) > 0; queue = queue[1:] {
		for _, next := range append(queue[0].Successors(), queue[0].OnFailure) {
			if next != nil && !linked[next] {
				linked[next] = true
				queue = append(queue, next)
			}
		}
	}
	report := g.Warnf
	if g.current.sim.Name != "" || g.current.checkedPool != "" {
		report = g.LikelyMistakef // a run would pass without sending what the step does
	}
	for _, step := range steps {
		if !linked[step] {
			report(g.sources[step].Range, "Unreachable step",
				"Nothing leads from the first step to this one, so it never runs. Add next = step.%s to the step before it.", step.Name)
		}
	}
}

// reachable gathers the behaviors and actions that some behaviors lead to.
type reachable struct {
	behaviors map[*program.Behavior]bool
	actions   map[string]*program.Action
}

// reachableFrom returns all that a population can run.
func reachableFrom(p *program.Population) reachable {
	r := reachableFromClient(p.Client)
	for _, w := range p.Mix {
		r.visit(w.Behavior)
	}
	return r
}

// reachableFromClient returns what a client runs outside its sessions.
func reachableFromClient(c *program.Client) reachable {
	r := reachable{map[*program.Behavior]bool{}, map[string]*program.Action{}}
	r.visit(c.OnStart)
	r.visit(c.OnStop)
	for _, background := range c.Backgrounds {
		r.visit(background.Do)
	}
	return r
}

// behaviorNames leaves out the nameless behaviors that stand for a client's lists.
func (r reachable) behaviorNames() (names []string) {
	for b := range r.behaviors {
		if b.Name != "" {
			names = append(names, b.Name)
		}
	}
	return names
}

func (r reachable) visit(b *program.Behavior) {
	if b == nil || r.behaviors[b] {
		return
	}
	r.behaviors[b] = true
	for _, step := range b.Steps {
		for _, item := range step.Do {
			r.visit(item.Behavior)
			for _, a := range item.Actions {
				r.actions[a.Name] = a
			}
		}
	}
}
