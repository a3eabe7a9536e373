// The heading, the theme, and what ties the three views together. The chosen function is in the
// address, so the browser's Back button leads to the one before.

function showHeading() {
	const total = (count, noun) =>
		count !== null && figureItem(countText(count), count === 1 ? noun : `${noun}s`);
	document.title = `${profile.command} – ptsight`;
	byId("command").textContent = byId("command").title = profile.command;
	byId("totals").append(...[
		total(profile.samples, "sample"),
		total(profile.instructions, "instruction"),
		profile.cycles !== null &&
			figureItem(countText(profile.cycles), `cycles (${profile.timeSource})`),
		profile.isSampledTime && figureItem(timeText(profile.cpuTime),
			`CPU time (${counted(profile.timeSamples, "sample")})`),
		profile.waitTime && figureItem(timeText(profile.waitTime),
			profile.mostlyWaits ? "waiting: most of the run" : "waiting"),
		total(profile.calls, "call"),
		total(profile.threads, "thread"),
		profile.seconds !== null &&
			figureItem(timeText(Math.round(profile.seconds * 1e9)), profile.timeSource),
		profile.gaps ? total(profile.gaps, "gap") :
			!profile.lowerBounds && figureItem("No", "gaps"),
		profile.lowerBounds && element("li", element("b", "Counts are lower bounds")),
	].filter(Boolean));
	byId("warnings")
		.append(...profile.warnings.filter(Boolean).map(warning => element("li", warning)));
}

function makeFlame() {
	if (profile.flame && profile.instructions)
		return new Flame(choose);
	byId("flame-panel").replaceChildren(byId("flame-title"), quietNote(profile.flame ?
		"No instructions were decoded." :
		"A flame graph needs a full trace, and this one has sampled branch stacks."));
	return null;
}

function setTheme(isDark) {
	document.documentElement.dataset.theme = isDark ? "dark" : "light";
	byId("theme").textContent = isDark ? "Light theme" : "Dark theme";
	flame?.paint();
}

function choose(target) {
	location.hash = target.number;
}

function followAddress() {
	const chosen = functions[Number(location.hash.slice(1))] ?? functions[0];
	const hadFocus = byId("detail").contains(document.activeElement);
	if (!chosen)
		return;
	showDetail(chosen);
	table.mark(chosen);
	flame?.mark(chosen);
	if (hadFocus)
		byId("detail").focus();
}

function search() {
	const query = byId("search").value.trim();
	markMatches(query);
	table.search(query !== "");
	flame?.search(query !== "");
}

showHeading();
const flame = makeFlame();
const table = new FunctionTable(choose);
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
setTheme(darkSystem.matches);
followAddress();

darkSystem.addEventListener("change", () => setTheme(darkSystem.matches));
byId("theme").addEventListener(
	"click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
addEventListener("hashchange", followAddress);
byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", event => {
	if (event.key === "Enter" && table.rows?.length)
		choose(table.rows[0]);
});
addEventListener("keydown", event => {
	if (event.key === "/" && event.target !== byId("search")) {
		event.preventDefault();
		byId("search").select();
		byId("search").focus();
	}
});
