// Rewrites the server's messages, which name the fields of the API, to name the fields of the console's forms.

export const FILE_LABELS = { series: "Readings over time", edges: "Connections", nodes: "Table of sensors", grid: "Power grid case" };

export const READER_LABELS = {
  target: "Columns to predict",
  target_type: "What the target holds",
  ignore: "Columns to leave out",
  missing_value: "Value that means “no reading”",
  sheet: "Sheet",
  nodes_sheet: "Sheet of the sensors",
  edges_sheet: "Sheet of the connections",
  layout: "Layout of the readings",
  id_column: "Column of ids",
  time_column: "Column of times",
  time_unit: "Unit of the times",
  day_first: "Day before month",
  time_zone: "Time zone",
  merge_times: "Repeated times",
  directed: "One-way links",
  edge_values: "Values of the links",
  distance_scale: "Scale of the distances",
  merge_edges: "Repeated links",
  edge_layout: "Layout of the connections",
  edge_columns: "Columns of the connections",
  bus_ids: "Ids of the buses",
  series_header: "Readings have a header",
  nodes_header: "Sensors have a header",
  edges_header: "Connections have a header",
  skip_rows: "Rows above the table",
  separator: "Separator",
  decimal: "Decimal mark",
  encoding: "Encoding",
};

const withPrefix = (prefix, labels) => ({ ...labels, ...Object.fromEntries(Object.entries(labels).map(([name, label]) => [`${prefix}.${name}`, label])) });
const newReadings = (label) => ({ ...READER_LABELS, series: label, readings: label });
const errorSizes = (absolute, relative) => ({ "tolerance.absolute": absolute, "tolerance.relative": relative });
const limitLabels = (min, max) => ({ "limits.min": min, "limits.max": max });

/** By the first part of a route's path, which for a job is its kind. An option that a form shows by its name needs no entry. */
const LABELS = {
  datasets: { ...FILE_LABELS, ...READER_LABELS, name: "Name" },
  train: {
    name: "Name",
    promote: "Earlier version",
    lipschitz_bound: "Largest factor",
    window: "Steps to look back",
    horizon: "Steps to forecast",
    faults: "Broken sensors to survive",
  },
  predict: {
    ...newReadings("New readings"),
    ...withPrefix("tolerance", { faulty: "Sensors that may be broken", faulty_range: "Range of readings", reliable: "Sensors that never break", l2: "in total" }),
    ...errorSizes("± each", "% each"),
    ...limitLabels("At least", "At most"),
    "limits.nodes": "Limits for single nodes",
    faults: "Broken sensors to survive",
  },
  attack: { epsilons: "Sizes to try", norm: "Kind of error", faulty: "Most sensors that break", faulty_range: "What they may read" },
  contingencies: {
    ...newReadings("Schedule"),
    ...errorSizes("Set-points, ± pu", "Injections, ± %"),
    ...limitLabels("Lowest voltage, pu", "Highest voltage, pu"),
    "limits.branches": "Ratings in MVA",
    "limits.nodes": "File of limits",
    outages: "Branches already out",
    contingencies: "Contingencies",
  },
  evaluate: {
    ...errorSizes("Each reading may be off by", "Each reading may be off by"),
    ...limitLabels("Alarm below", "Alarm above"),
    models: "Models",
    dataset: "Data set",
    start: "From",
    end: "To",
    coverage: "Statistical band",
  },
  feeds: { ...newReadings(FILE_LABELS.series), ...errorSizes("Each reading may be off by", "And by this percentage"), ...limitLabels("At least", "At most"), name: "Name" },
};

const PHRASES = [
  [/GET \/(models|datasets|jobs|feeds) lists them[^.]*/g, "The overview lists them"],
  [/This route needs/g, "This needs"],
  [/\[low, high\]/g, "range"],
  [/ in x\b/g, ""],
  [/^timestamps has/, "The time axis has"],
  [/the missing_value/g, "the value for “no reading”"],
];

/** Text in quotes is the user's own, and stays as it is. Otherwise this finds a name, perhaps with `=value`. */
const NAME = /(?<!\w)'[^']*'|"[^"]*"|(?<![\w.-])([a-z]\w*(?:\.[a-z]\w*)?)(?:=([\w.-]*\w))?/g;
/** A name that is also a plain word means the field only after one of these. */
const BEFORE_A_FIELD = /(^|[.:] |\(|\b([Ss]et|[Ss]end|Add|Correct|Leave|[Ii]n|Of|(?<!(number|list|pairs?|table|file) )of|Beside|but|that|since|with|without|move|smaller|fewer|(it|them|or) to|\w+_\w+ or) )$/;
const AFTER_A_FIELD = /^ (gives|lacks|is read)\b/;
const VALUES = { true: "yes", false: "no" };

export function inFormWords(text, route) {
  const labels = LABELS[route] ?? {};
  const phrased = PHRASES.reduce((result, [pattern, words]) => result.replace(pattern, words), text);
  return phrased.replace(NAME, (match, name, value, position) => {
    if (!name || !Object.hasOwn(labels, name)) return match;
    const before = phrased.slice(Math.max(position - 40, 0), position);
    const isPlainWord = value == null && !/[._]/.test(name);
    if (isPlainWord && !BEFORE_A_FIELD.test(before) && !AFTER_A_FIELD.test(phrased.slice(position + match.length))) return match;
    const label = `“${labels[name].replace("“", "‘").replace("”", "’")}”`;
    return value == null ? label : `${label}${/(set|and) $/i.test(before) ? " to" : ":"} ${VALUES[value] ?? value}`;
  });
}
