package clustersim

import "time"

const retryPause = 100 * ms

// machine is where one agent process runs, with its clock and its link to the store.
type machine struct {
	*world
	name string
	skew time.Duration
	// process is over while the machine is down, and agent is its latest incarnation.
	process *scope
	agent   *agent

	// Each fault lasts until a time.
	frozenUntil, cutUntil, slowUntil time.Duration
}

func (m *machine) clock() time.Time { return m.trueTime().Add(m.skew) }

func (m *machine) boot(skew time.Duration) {
	m.note("%s boots, with its clock %s out", m.name, skew)
	m.skew, m.process, m.agent, m.frozenUntil = skew, &scope{machine: m}, nil, 0
	m.incarnate()
}

// carry takes a message to or from the store. Messages overtake one another.
func (m *machine) carry(arrive func()) {
	delay := m.between(ms/4, 3*ms)
	if m.now < m.slowUntil {
		delay = m.between(0, pick(m.world, 50*ms, 200*ms, 800*ms))
	}
	if m.now >= m.cutUntil {
		m.schedule(delay, func() {
			if m.now >= m.cutUntil {
				arrive()
			}
		})
	}
}

// scope is the life of something in a process, as a context is. It ends with its parent.
type scope struct {
	*machine
	parent *scope
	over   bool
}

func (s *scope) child() *scope { return &scope{machine: s.machine, parent: s} }

func (s *scope) ended() bool { return s.over || s.parent != nil && s.parent.ended() }

// do runs something in the process. What falls due in a freeze runs after it, in any order.
func (s *scope) do(work func()) {
	switch {
	case s.ended():
	case s.now < s.frozenUntil:
		s.after(s.frozenUntil-s.now+s.between(0, 5*ms), work)
	default:
		work()
	}
}

func (s *scope) after(d time.Duration, work func()) { s.schedule(d, func() { s.do(work) }) }

func (s *scope) every(d time.Duration, work func()) {
	s.after(d, func() {
		work()
		s.every(d, work)
	})
}

// A request is served on the store's side of a link, and calls answer if it has one.
type request func(answer func())

// atStore is a request that the store itself answers.
func atStore(serve func()) request {
	return func(answer func()) {
		serve()
		answer()
	}
}

// ask makes a request once. One that times out may have been served, or may be yet.
func (s *scope) ask(patience time.Duration, r request, done func(answered bool)) {
	settled := false
	settle := func(answered bool) {
		if !settled {
			settled = true
			done(answered)
		}
	}
	s.after(patience, func() { settle(false) })
	s.carry(func() {
		r(func() { s.carry(func() { s.do(func() { settle(true) }) }) })
	})
}

// insist repeats a request until it is answered, or patience has run out.
func (s *scope) insist(patience time.Duration, r request, done func(answered bool)) {
	began := s.now
	var try func()
	try = func() {
		s.ask(time.Second+(s.now-began)/4, r, func(answered bool) {
			if answered || s.now-began > patience {
				done(answered)
			} else {
				s.after(retryPause, try)
			}
		})
	}
	try()
}
