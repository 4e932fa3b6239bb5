// Package balance decides how many workers an agent's load needs, and how many clients move between them.
package balance

// A worker keeps up to 1/surplusDivisor more clients than its even share.
const surplusDivisor = 8

// Move is how many clients to move to a worker.
type Move struct{ To, Clients int }

// PlanMoves returns, for each worker, the moves that even out the counts of clients over the first active workers. The
// remainder goes to the workers from offset on.
func PlanMoves(counts []int, active, offset int) [][]Move {
	total := 0
	for _, n := range counts {
		total += n
	}
	targets, room := make([]int, len(counts)), make([]int, len(counts))
	for i := range active {
		worker := (i + offset) % active
		targets[worker] = (total + active - 1 - i) / active
		room[worker] = targets[worker] - counts[worker]
	}
	plan := make([][]Move, len(counts))
	for from, count := range counts {
		surplus := count - targets[from]
		if surplus <= targets[from]/surplusDivisor {
			continue
		}
		for to := range active {
			if n := min(surplus, room[to]); n > 0 {
				plan[from] = append(plan[from], Move{to, n})
				surplus, room[to] = surplus-n, room[to]-n
			}
		}
	}
	return plan
}
