package metrics

// percentiles returns the times at rising percents, in milliseconds, exactly as a
// Distribution has them. It is empty without samples.
func (h *Histogram) percentiles(percents []float64) []float64 {
	times, seen := make([]float64, 0, len(percents)), int64(0)
	for bucket, n := range h.buckets() {
		for seen += n; len(times) < len(percents) && seen >= rank(percents[len(times)], h.count); {
			edge := h.within(lowestIn(bucket+1) - 1)
			if percents[len(times)] == 0 {
				edge = h.min
			}
			times = append(times, *millis(edge))
		}
	}
	return times
}

// PercentileCurves returns the percentiles of all the load's latency and service time, and of each action's latency.
func (t *Set) PercentileCurves(percents []float64) (latency, service []float64, actions map[string][]float64) {
	var all Series
	var byAction map[string]*Histogram
	for key, s := range t.series {
		if key.Apart == "" {
			all.Latency.Merge(&s.Latency)
			all.Service.Merge(&s.Service)
			entry(&byAction, key.Action).Merge(&s.Latency)
		}
	}
	curve := func(h *Histogram) []float64 { return h.percentiles(percents) }
	return curve(&all.Latency), curve(&all.Service), describe(byAction, curve)
}
