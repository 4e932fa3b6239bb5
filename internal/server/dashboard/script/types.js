// The JSON of internal/server/view, as far as the page reads it.

/** @typedef {number | null} Figure null means no samples */
/** @typedef {Figure[]} Column */
/** @typedef {Record<"min" | "mean" | "p50" | "p90" | "p95" | "p99" | "p999" | "max", Figure>} Distribution */
/** @typedef {Record<"p50" | "p95" | "p99" | "max", Column>} PercentileColumns */
/**
 * @typedef {Record<"count" | "peak_per_second" | "actual_count" | "actual_per_second" | "off_by", Figure>
 *   & {count_basis?: string, peak_basis?: string}} ForecastAndActual
 */
/** @typedef {{path: string, shown: string}} FormattedFigure */
/** @typedef {{by: string, at: string, reason: string}} Halt */

/**
 * @typedef {Record<"count" | "failed" | "interrupted" | "skipped" | "per_second", number>
 *   & Record<"latency_ms" | "service_ms" | "lag_ms", Distribution>
 *   & {error_rate: Figure, timing: Record<string, Distribution>, bytes: Record<"sent" | "received", Figure>,
 *   counter: Record<string, Record<"total" | "per_second", Figure>>}} Figures
 * @typedef {Figures & {action: Record<string, Figures>}} Group
 * @typedef {Record<"started" | "completed" | "failed" | "interrupted" | "dropped" | "missed" | "timed_out_waits"
 *   | "failed_starts" | "missed_ticks" | "shortfall", number> & {failures: Record<string, number>}} Sessions
 */

/**
 * @typedef {Group & {
 *   sessions: Sessions,
 *   population: Record<string, {sessions: Sessions}>,
 *   route: Record<string, Group>,
 *   apart: Record<string, Group>,
 *   behavior: Record<string, {count: number, failed: number, duration_ms: Distribution, active_ms: Distribution}>,
 *   measure: Record<string, Distribution & {count: number}>,
 *   queue: Record<string, Record<"put" | "taken" | "dropped" | "lost" | "left" | "oldest_ms" | "waits" | "waiting", number>
 *     & Record<"age_ms" | "wait_ms", Distribution>>,
 *   outcome: Record<string, {total: Figure, per_minute: Figure}>,
 * }} Metrics
 */

/**
 * @typedef {{summary: string, state: {name: string, before: string, after: string, changed: boolean}[]}} Violation
 * @typedef {Record<"name" | "client" | "kind" | "condition" | "verdict" | "summary", string>
 *   & {violated: number, violations: Violation[]}} Invariant
 * @typedef {{kind: string, message: string, count: number, actions: string[], apart?: string}
 *   & Record<"first_s" | "last_s", Figure>} Problem
 * @typedef {{reached: number, total: number, never: string[]}} CoverageCount
 * @typedef {{distinct: number, bound_met: boolean, over_time: {at_s: number, distinct: number}[]}} Paths
 */

/**
 * @typedef {Record<"run" | "simulation" | "phase" | "result" | "reason" | "workspace", string> & {
 *   hosts: string[],
 *   started_at: string | null,
 *   duration_s: number,
 *   halt?: Halt,
 *   gaps: {for_s: number}[],
 *   metrics: Metrics,
 *   findings: Invariant[],
 *   coverage: {steps: CoverageCount, branches: CoverageCount, paths: Paths | null},
 *   problems: Problem[],
 *   notes: {text: string}[],
 *   faults?: Fault[],
 *   forecast?: {counted: boolean, caveat?: string, action: Record<string, ForecastAndActual>},
 * }} RunReport
 */

/**
 * @typedef {{unit: string, wanted: Column, actual: Column, ahead: {at_s: number[], wanted: Column},
 *   other_model?: Load}} Load
 * @typedef {Record<"sent" | "received", Column>} ByteColumns
 * @typedef {Record<"depth" | "oldest_ms" | "waiting" | "age_p95_ms"
 *   | "put_per_second" | "taken_per_second" | "dropped_per_second", Column>} QueueColumns
 * @typedef {Record<"per_second" | "failed_per_second" | "error_rate", Column>
 *   & Record<"latency_ms" | "service_ms" | "lag_ms", PercentileColumns> & {
 *   at_s: number[],
 *   width_s: number[],
 *   bytes_per_second: ByteColumns | null,
 *   populations: Record<string, Load>,
 *   outcomes: Record<string, Column>,
 *   queues: Record<string, QueueColumns>,
 *   actions: Record<string, Record<"per_second" | "failed_per_second" | "p95_ms", Column>
 *     & {bytes_per_second: ByteColumns | null}>,
 * }} Timeline
 */

/**
 * @typedef {Record<"name" | "verdict" | "condition" | "error", string>
 *   & {after_s: number, until_s: number, figures: FormattedFigure[]}} Threshold
 * @typedef {{name: string, effect: string, outcome: string, verdict?: string}} Fault
 * @typedef {Record<"name" | "condition" | "response" | "verdict" | "summary", string>
 *   & {holds: boolean | null, figures: FormattedFigure[], margin: Figure, breaches: number}} Guardrail
 * @typedef {{kind: string, at_s: number, for_s: number, label: string, details?: string[]}} Mark
 * @typedef {{id: string, kind: string, label: string[], count: Figure}} GraphNode
 * @typedef {{from: string, to: string, kind: string, label: string, count: Figure, removed: boolean}} Edge
 * @typedef {{behavior: string, nodes: GraphNode[], edges: Edge[]}} Graph
 */

/**
 * @typedef {{
 *   report: RunReport,
 *   end_s: Figure,
 *   window: {after_s: number, until_s: number, exact: boolean} | null,
 *   thresholds: Threshold[],
 *   guardrails: Guardrail[],
 *   timeline: Timeline,
 *   marks: Mark[],
 *   percentiles: {percent: number[], latency_ms: Column, service_ms: Column, actions: Record<string, Column>},
 *   graphs: Graph[],
 * }} Run
 */

/**
 * @typedef {Record<"run" | "simulation" | "phase" | "result" | "reason" | "created_at", string>
 *   & Record<"duration_s" | "count" | "failed", number>} RunEntry
 * @typedef {{name: string, counts: Record<string, number>, closed: boolean, problem: string}} Pool
 * @typedef {Record<"id" | "host" | "idle", string> & Record<"clients" | "cores" | "cpu" | "share", number>
 *   & {coordinates: boolean, lag_ms: Figure}} Agent
 * @typedef {Record<"simulation" | "cron" | "timezone" | "next" | "last_skip", string> & {skipped: number}} Schedule
 * @typedef {{halted: boolean, halt: Halt | null, simulations: RunEntry[], schedules: Schedule[],
 *   pools: Pool[], agents: Agent[], runs: RunEntry[], name: string}} Workspace
 */

// The JSON of internal/output/samples.

/**
 * @typedef {Record<"action" | "at" | "population", string> & Record<"client" | "session", number>
 *   & Record<"error" | "message" | "method" | "url" | "request_id" | "trace_id" | "link", string | null>
 *   & {ok: boolean, apart: boolean, latency_ms: Figure, status: Figure, reply?: string, sealed?: boolean}} Sample
 * @typedef {{after_s?: number, until_s?: number, samples: Sample[]}} SampleListing
 */
