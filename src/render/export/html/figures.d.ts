// The figures as the C files of this folder write them. Some lists end with a null. Large
// ones that may never be needed are JSON in a string, which costs little to load.

/** Instructions, CPU ns, waiting ns, kernel ns, cycles, ns of calls, branches; less final zeros. */
type Cost = number[];

/** A function's number, its calls if they are known, its own cost, and that with its callees. */
type RowFigures = [number, number | null, Cost, Cost];

/** The numbers of a caller and its callee, the calls, and the callee's total in them. */
type EdgeFigures = [number, number, number, Cost];

/** The name, the module or null for a task, both parts of the short name, the address, and 1 if it passes the filters. */
type FunctionFigures = [string, string | null, string, string, string, number];

/** The function or -1, the depth, the calls, its own cost, and that of children that are left out. */
type ContextFigures = [number, number, number, Cost, Cost?];

/** The number and text; and for code its instructions, those inlined there, its runs and its share. */
type LineFigures = [number, string, (number | null)?, number?, number?, Cost?];

/** The address, count, times taken, text and source line; or how many in a row never ran. */
type InstructionFigures = [string, number, number | null, string, string?] | number;

/** 1 for all unnamed code of a module, both parts of the short name, and the name and module in A and in B. */
type MatchFigures = [number, string, string, ...(string | null)[]];

interface GraphFigures {
	minPercent: number;
	maxDepth: number;
	hasOverflowed: number;
	/** A list of ContextFigures. */
	contexts: string;
}

interface ScopeFigures {
	task: number;
	total: Cost;
	/** A list of RowFigures and one of EdgeFigures. */
	tables: string;
}

interface FileFigures {
	path: string;
	problem: string | null;
	doubt: string | null;
	isShort: number;
	lines: LineFigures[];
}

interface CodeFigures {
	function: number;
	cost: Cost;
	problem: string | null;
	withoutLine: number;
	files: FileFigures[];
	instructions?: InstructionFigures[];
}

interface RunFigures {
	command: string;
	timeSource: string | null;
	overheadOf: string;
	seconds: number | null;
	hasMetrics: number[];
	timeSamples: number | null;
	sampleNs: number;
	mostlyWaits: number;
	showsScripts: number;
	calls: number | null;
	samples: number | null;
	processes: number;
	threads: number;
	gaps: number;
	lowerBounds: number;
	total: Cost;
	warnings: (string | null)[];
	rows: RowFigures[];
	edges: EdgeFigures[];
	edgeCosts: EdgeFigures[];
	/** Of each thread: its program, its process id, and its own task if it has one. */
	tasks: ([number, number, number | null] | null)[];
	scopes: (ScopeFigures | null)[];
	programGraph: GraphFigures | null;
	threadGraph: GraphFigures | null;
	code: (CodeFigures | null)[];
	functions: FunctionFigures[];
}

interface PageFigures {
	runs: RunFigures[];
	paths?: string[];
	matches: MatchFigures[] | null;
}
