package clustersim

import (
	"fmt"
	"strconv"
	"time"

	"github.com/simload/simload/internal/state"
)

const (
	simulationName = "main"
	poolName       = "users"
	populationName = "visitors"
	queueName      = "jobs"
	// takerAction takes from the queue. Its population has takers clients, in takerSimulation if that is separate.
	takerAction     = "work"
	takerSimulation = "office"
	takers          = 4

	grace = time.Second
	pace  = 700 * ms
	// rampTime is how long a curve takes to rise from 1 to its level. A hold at 0 would never be lifted.
	rampTime = 8 * time.Second
)

// shape is a configuration that can be applied at several levels.
type shape struct {
	name string
	// levels are arrivals a second if open is set, and otherwise clients.
	levels []int
	open   bool
	// curved is set if the load rises to its level on a curve, and scheduled if a run starts each minute.
	paced, curved, scheduled bool
	// poolItems is the size of its pool, if it has one.
	poolItems int
	// totalSessions is its total_sessions, and duration the simulation's. Each is 0 for none.
	totalSessions int
	duration      time.Duration
	// onBreach is set if it has a guardrail on the error rate.
	onBreach state.BreachAction
	// extraArguments go into the population's block.
	extraArguments string
	queue          queueShape
}

// queueShape describes a queue into which the population puts a value with each request.
type queueShape struct {
	// capacity is 0 for no queue.
	capacity int
	// think is the takers' pause. backlog is set if the queue grows for as long as a seed lasts.
	think   time.Duration
	backlog bool
	// separate is set if the takers are in a simulation of their own, which has no end.
	separate bool
}

var (
	clients  = []int{3, 6, 9}
	arrivals = []int{5, 8, 13}
)

var shapes = []shape{
	{name: "closed", levels: clients},
	{name: "paced", levels: clients, paced: true},
	{name: "open", levels: arrivals, open: true},
	{name: "timed", levels: arrivals, open: true, duration: 9 * time.Second},
	{name: "counted", levels: []int{4, 6, 9}, totalSessions: 100},
	{name: "counted and paced", levels: []int{4, 6, 9}, totalSessions: 80, paced: true},
	{name: "counted arrivals", levels: arrivals, open: true, totalSessions: 60},
	{name: "closed with a pool", levels: []int{3, 5, 6}, poolItems: 12, extraArguments: "sessions_per_client = 3"},
	{name: "closed with a tight pool", levels: []int{2, 3, 4}, poolItems: 5},
	{name: "open with a pool", levels: []int{3, 4, 6}, open: true, poolItems: 12, extraArguments: `max_wait = "500ms"`},
	{name: "closed on a curve", levels: clients, curved: true},
	{name: "open on a curve", levels: arrivals, open: true, curved: true},
	{name: "halting guardrail", levels: clients, onBreach: state.OnBreachHalt},
	{name: "draining guardrail", levels: arrivals, open: true, onBreach: state.OnBreachDrain},
	{name: "holding guardrail", levels: clients, curved: true, onBreach: state.OnBreachHold},
	{name: "scheduled", levels: arrivals, open: true, duration: 4 * time.Second, scheduled: true},
	{name: "short queue", levels: arrivals, open: true, queue: queueShape{capacity: 1000, think: 20 * ms}},
	{name: "long queue", levels: clients, queue: queueShape{capacity: 5000, think: 500 * ms, backlog: true}},
	{name: "full queue", levels: clients, queue: queueShape{capacity: 2, think: 300 * ms}},
	{
		name: "timed with a queue", levels: arrivals, open: true, duration: 9 * time.Second,
		queue: queueShape{capacity: 30, think: 300 * ms},
	},
	{
		name: "queue between simulations", levels: clients,
		queue: queueShape{capacity: 5000, think: 400 * ms, backlog: true, separate: true},
	},
	{
		name: "queue that outlasts a simulation", levels: arrivals, open: true, duration: 9 * time.Second,
		queue: queueShape{capacity: 1, think: 100 * ms, separate: true},
	},
}

func (s shape) ends() bool { return s.totalSessions > 0 || s.duration > 0 }

func (s shape) config(level int) string { return fmt.Sprint(s.name, " at ", level) }

// sources returns the text of every configuration, by the name that specs give it.
func sources() map[string]string {
	byName := map[string]string{}
	for _, s := range shapes {
		for _, level := range s.levels {
			byName[s.config(level)] = s.source(level)
		}
	}
	return byName
}

func (s shape) source(level int) string {
	when := func(set bool, format string, args ...any) string {
		if !set {
			return ""
		}
		return fmt.Sprintf(format, args...) + "\n"
	}
	item, load := "none", strconv.Itoa(level)
	if s.poolItems > 0 {
		item = "${self.item.id}"
	}
	if s.curved {
		load = "curve.rise"
	}
	simulation := when(true, "grace = %q", grace) + when(s.duration > 0, "duration = %q", s.duration) +
		when(s.onBreach != "", guardrailSource, s.onBreach)
	population := when(s.open, "arrivals = %s", load) + when(!s.open, "clients = %s", load) +
		when(s.paced, "pace = %q", pace) + when(s.totalSessions > 0, "total_sessions = %d", s.totalSessions) +
		when(s.poolItems > 0, "pool = pool.%s", poolName) + s.extraArguments
	q := s.queue
	simulation += when(q.capacity > 0 && !q.separate, takersSource, takers)
	put := when(q.capacity > 0, "put = { %s = result.json }", queueName)
	return fmt.Sprintf(simulationSource, item, simulation, population, put) +
		when(q.capacity > 0, queueSource, queueName, q.capacity, takerAction, q.think) +
		when(q.separate, "simulation %q {\ngrace = %q"+takersSource+"\n}", takerSimulation, grace, takers) +
		when(s.poolItems > 0, poolSource, poolName, s.poolItems) + when(s.curved, curveSource, level, rampTime)
}

const simulationSource = `
provider "http" { base_url = "http://127.0.0.1:1" }
action "http_request" "enter" {
  path = "/${self.id}/%[1]s"
  %[4]s
}
action "http_request" "leave" {
  path = "/${self.id}/%[1]s"
  %[4]s
}
behavior "visit" {
  step "enter" {
    do    = [action.enter]
    think = "400ms"
    next  = step.leave
  }
  step "leave" { do = [action.leave] }
}
simulation "main" {
  %[2]s
  population "visitors" {
    behaviors = { visit = 1 }
    %[3]s
  }
}
`

const queueSource = `
queue %[1]q { capacity = %[2]d }
action "http_request" %[3]q {
  take = { job = queue.%[1]s }
  path = "/${self.id}/${let.job}"
}
behavior "work" {
  step "work" {
    do    = [action.%[3]s]
    think = %[4]q
  }
}`

const takersSource = `
population "workers" {
  behaviors = { work = 1 }
  clients   = %d
}`

const guardrailSource = `
guardrail "errors" {
  condition   = metrics.error_rate < 0.3
  window      = "2s"
  min_samples = 2
  on_breach   = %q
}`

const curveSource = `
curve "rise" {
  from   = 1
  stages = [{ to = %d, over = %q }, { hold = "1h" }]
}`

const poolSource = `
client "checker" { state = { used = null } }
action "http_request" "inspect" {
  path = "/0/${self.item.id}"
  set  = { used = result.json }
}
action "http_request" "repair" { path = "/0/${self.item.id}" }
pool %q {
  items  = [for n in range(%d) : { id = "u${n}" }]
  key    = "id"
  client = client.checker
  check "unused" {
    do      = [action.inspect]
    healthy = !state.used
    fix     = [action.repair]
  }
}
`
