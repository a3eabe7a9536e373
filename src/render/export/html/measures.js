// What overhead and the width of a frame can be: the sum of some metrics of a cost.
import { counted, countText, percentText, signedText, timeText } from "./elements.js";
import { lastRun, runs } from "./runs.js";

export const [INSTRUCTIONS, CPU_NS, WAIT_NS, KERNEL_NS, CYCLES, CALL_NS, BRANCHES] =
	Array(7).keys();

/**
 * @typedef {object} Measure
 * @property {string} key - as overhead_of is in a report
 * @property {string} title
 * @property {number[]} metrics
 * @property {string} [noun] - of what is counted, unless it is a time
 */

/** @param {number} metric */
export const hasMetric = (metric) => runs.every((run) => run.hasMetrics[metric]);

/** @type {(cost: Cost | undefined, measure: Measure) => number} */
export function weigh(cost, { metrics }) {
	let sum = 0;
	for (const metric of metrics) sum += cost?.[metric] ?? 0;
	return sum;
}

/** @type {Measure} */
export const BY_INSTRUCTIONS = {
	key: "instructions",
	title: "instructions",
	metrics: [INSTRUCTIONS],
	noun: "instruction",
};

/** @type {Measure[]} */
export const measures = [
	{ key: "cycles", title: "cycles", metrics: [CYCLES], noun: "cycle" },
	{ key: "cpu_time", title: "CPU time (sampled)", metrics: [CPU_NS] },
	{ key: "wall_time", title: "wall time (waiting, and sampled CPU)", metrics: [CPU_NS, WAIT_NS] },
	{ key: "waiting", title: "waiting time", metrics: [WAIT_NS] },
	{ key: "time", title: `time of calls (${lastRun.timeSource})`, metrics: [CALL_NS] },
	BY_INSTRUCTIONS,
	{ key: "branches", title: "sampled branches", metrics: [BRANCHES], noun: "branch" },
].filter(
	(measure) => measure.metrics.every(hasMetric) && runs.some((run) => weigh(run.total, measure)),
);

/**
 * Returns the measure that @key names, or else the one that says most.
 * @param {string} key
 */
export function measureOf(key) {
	const usual = runs.every((run) => run.overheadOf === lastRun.overheadOf)
		? lastRun.overheadOf
		: "";
	for (const wanted of [key, usual, usual === "wall_time" && "waiting", "instructions"])
		for (const measure of measures) if (measure.key === wanted) return measure;
	return measures[0] ?? BY_INSTRUCTIONS;
}

/** @param {Measure} measure */
export const isSampled = (measure) => measure.metrics.includes(CPU_NS);

/** @param {Measure} measure */
export const formatOf = (measure) => (measure.noun ? countText : timeText);

/** @type {(amount: number, measure: Measure) => string} */
export const amountText = (amount, { noun }) => (noun ? counted(amount, noun) : timeText(amount));

/** @type {(part: number, whole: number, measure: Measure) => string} */
export const shareText = (part, whole, measure) =>
	percentText(part, whole, isSampled(measure) ? 1 : 2);

/**
 * Samples must differ by three standard deviations, as in the table of the command.
 * @type {(amounts: number[], measure: Measure) => boolean}
 */
export function hasChanged([before, after], measure) {
	const sampleNs = isSampled(measure) ? Math.max(...runs.map((run) => run.sampleNs)) : 0;
	return (after - before) ** 2 > 9 * sampleNs * (before + after);
}

/** @type {(amounts: number[], measure: Measure) => string} */
export function growthText([before, after], measure) {
	if (!before || !after) return before === after ? "0" : before ? "gone" : "new";
	return signedText(after - before, (size) =>
		percentText(size, before, isSampled(measure) ? 0 : 2),
	);
}

/** @type {(amounts: number[], measure: Measure) => string} */
export function changeText(amounts, measure) {
	const doubt =
		amounts[0] !== amounts[1] && !hasChanged(amounts, measure) ? ", within the noise" : "";
	return `${formatOf(measure)(amounts[0])} → ${amountText(amounts[1], measure)} (${growthText(amounts, measure)}${doubt})`;
}
