package cases

func (s *stage) measureAll() error {
	if err := s.neverCalled(); err != nil {
		return err
	}
	var round []Case
	for _, name := range s.Dependencies {
		for _, kind := range s.Kinds {
			round = append(round, Case{{CallSite{name, AnyCall, 1}, kind}})
		}
	}
	return s.runRound(round)
}

// measure fails a whole dependency until its breaker opens, and then waits for that to close.
func (s *stage) measure(c Case) error {
	site := c[0].CallSite
	first, err := s.bench.RunPass(c)
	if err != nil {
		return err
	}
	t, seen := missed(c, first.Log), s.observe(first.Log)
	if t.Verdict == Missed {
		s.record(t, first, seen)
		return nil
	}
	failed, opened, err := s.trip(c, first.Log.to(site.Dependency))
	if err != nil {
		return err
	}
	again, err := s.await(site, nil)
	o := seen[site.Dependency]
	if opened {
		o.CircuitOpenedAfter = new(len(failed))
	}
	if probe, came := again.at(site); came && opened {
		o.RecoveredAfterMS = new(gap(failed[len(failed)-1], probe))
	}
	seen[site.Dependency], t.Observed = o, &o
	s.record(t, first, seen)
	return err
}

// trip goes on failing sessions until one makes no call, and returns all the calls that were failed.
func (s *stage) trip(c Case, failed CallLog) (_ CallLog, opened bool, _ error) {
	for range s.MaxSessions - 1 {
		p, err := s.bench.RunPass(c)
		calls := p.Log.to(c[0].Dependency)
		if err != nil || len(calls) == 0 {
			return failed, err == nil, err
		}
		failed = append(failed, calls...)
	}
	return failed, false, nil
}
