// The charts cover the time for which the page has been watching, up to windowMs.

import { html, span, svg } from "./dom.js";
import { compact, nanos, sum } from "./format.js";

const windowMs = 60_000;
// A line is broken where the page has seen nothing for this long.
const maxGapMs = 3000;
const [width, height] = [300, 60];

let samples = [];

export function record(picture) {
  samples = samples.filter((sample) => sample.at > picture.at_unix_ms - windowMs && sample.at < picture.at_unix_ms);
  samples.push({
    at: picture.at_unix_ms,
    rate: sum(Object.values(picture.work), (work) => work.commands_per_second),
    commands: picture.command_latency,
    commits: picture.commit_latency,
  });
}

// A scale covers some values. It places each between 0 and 1, and has a label.
function linear(values, format) {
  const most = Math.max(1, ...values);
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = unit * [1, 2, 3, 5, 10].find((step) => unit * step >= most);
  return { place: (value) => value / top, label: `0 to ${format(top)}` };
}

// On a linear scale, one stall would flatten all the other times.
function logarithmic(values, format) {
  const power = (value) => Math.log10(Math.max(value, 1));
  const low = Math.floor(power(Math.min(...values)));
  const high = Math.floor(power(Math.max(...values))) + 1;
  return { place: (value) => (power(value) - low) / (high - low), label: `${format(10 ** low)} to ${format(10 ** high)}, log` };
}

// stretches splits the samples that have a value into unbroken runs.
function stretches(value) {
  const runs = [];
  for (const sample of samples.filter((sample) => value(sample) !== undefined)) {
    if (!(sample.at - runs.at(-1)?.at(-1).at <= maxGapMs)) {
      runs.push([]);
    }
    runs.at(-1).push(sample);
  }
  return runs;
}

function chart({ title, value, scale, format, unit, detail, marks }) {
  const now = samples.at(-1).at;
  const runs = stretches(value);
  const { place, label } = scale(runs.flat().map(value), format);
  const x = (at) => (width * (1 - (now - at) / windowMs)).toFixed(1);
  const y = (sample) => (height * (1 - place(value(sample)))).toFixed(1);
  const line = (run) => `M${x(run[0].at)} ${y(run[0])}${run.map((sample) => `L${x(sample.at)} ${y(sample)}`).join("")}`;
  const latest = samples.findLast((sample) => value(sample) !== undefined && now - sample.at <= maxGapMs);
  return html("section", { class: "chart" },
    html("h2", {}, title),
    html("p", { class: "figure" }, latest ? format(value(latest)) : "–", span("unit", latest ? unit : "none lately")),
    html("p", { class: "axis" }, span("", latest && detail?.(latest)), span("", runs.length > 0 && label)),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { class: "area", d: runs.map((run) => `${line(run)}V${height}H${x(run[0].at)}Z`).join("") }),
      svg("path", { class: "line", d: runs.map(line).join("") }),
      svg("path", { class: "mark", d: marks.filter((at) => now - at < windowMs).map((at) => `M${x(at)} 0V${height}`).join("") })),
    html("p", { class: "axis" }, span("", "1 min ago"), span("", "now")));
}

// marks are the times at which a shard got a new leader.
export function charts(marks) {
  const latency = (title, kind) => chart({
    title, marks, scale: logarithmic, format: nanos, unit: "p99",
    value: (sample) => sample[kind]?.p99_ns, detail: (sample) => `median ${nanos(sample[kind].p50_ns)}`,
  });
  return [
    chart({ title: "Throughput", marks, scale: linear, format: compact, unit: "commands/s", value: (sample) => sample.rate }),
    latency("Time to execute", "commands"),
    latency("Time to commit writes", "commits"),
  ];
}
