// A promptfoo extension: each test is a case, named by its description.
// With FOCUS_LISTING set, it writes the cases and their files there, and runs nothing.
// Each result line starts with a signature, which alone tells a control's line from a case's.
"use strict";

const { createHash, createHmac, randomUUID } = require("node:crypto");
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { inspect } = require("node:util");

const { FOCUS_LISTING, FOCUS_CASES, FOCUS_RESULTS, FOCUS_SEAL, FOCUS_GIVE_EVIDENCE } = process.env;
for (const name of ["FOCUS_CASES", "FOCUS_RESULTS", "FOCUS_SEAL"]) delete process.env[name]; // the code under test shares it
const MAX_ID = 1000;
const MAX_TEXT = 1_200_000; // characters; more than the controller keeps, so that it makes the cut that is seen
const MAX_LAUNCH_BYTES = 256 << 20; // once the results are this large, the rest have no evidence
const PROVIDER_ERROR = 2;
const CONTROL_CHECKS = ["equals", "contains", "icontains", "regex", "starts-with", "javascript"];
const JUDGED = /rubric|factuality|model-graded|g-eval|context-|relevance|similar|classifier|moderation|select-best|webhook/;
// Only some judges mark their own failure; the others give the provider's error as their reason.
const JUDGE_ERROR =
  /^(API (call |response )?error|Rate limit(ed| exceeded)|No output$|No embedding$|Embedding not found|Unknown error fetching|Could not perform remote grading|Error parsing output|Webhook error|Search rubric evaluation failed|\w*Error:)/;

const rollouts = []; // { id, kind, rows, most, done }; a test's metadata holds its place here
let written = 0; // bytes of results

const listOf = (value) => [value ?? []].flat();
const defaultsOf = (suite) => (typeof suite.defaultTest === "object" && suite.defaultTest) || {};

// The project's own extensions may add tests or scores, so the real hook goes after them.
exports.enlist = (name, { suite }) => {
  if (name === "beforeAll") suite.extensions.push(`file://${__filename}:hook`);
};

exports.hook = (name, context) => {
  if (name === "beforeAll") return { suite: FOCUS_LISTING ? list(context.suite) : select(context.suite) };
  if (name === "afterEach") {
    const rollout = rollouts[context.test.metadata.focusRollout];
    if (rollout.rows.push(context.result) === rollout.most) report(rollout);
  }
  if (name === "afterAll") {
    for (const rollout of rollouts) rollout.rows = [];
    for (const row of context.results) rollouts[row.testCase.metadata.focusRollout].rows.push(row);
    for (const rollout of rollouts) if (!rollout.done && rollout.rows.length) report(rollout);
  }
};

function casesOf(suite) {
  const cases = listOf(suite.tests).map((test) => ({ test }));
  for (const scenario of listOf(suite.scenarios))
    for (const data of scenario.config) for (const test of scenario.tests ?? [{}]) cases.push({ test, data });
  const names = cases.map(({ test, data }) => String(test.description ?? data?.description ?? ""));
  const uses = new Map();
  for (const name of names) uses.set(name, (uses.get(name) ?? 0) + 1);
  return cases.map((each, index) => {
    const name = names[index].replace(/[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+/g, " ").trim();
    const enough = name && name === names[index].trim() && name.length <= MAX_ID && uses.get(names[index]) === 1;
    return { ...each, id: enough ? name : `${[...name].slice(0, 200).join("") || "test"} #${fingerprint(each)}` };
  });
}

function fingerprint({ test, data = {} }) {
  const content = [test, data].map((part) => [part.description, part.vars, listOf(part.assert).map((a) => [a.type, a.value])]);
  return createHash("sha256").update(JSON.stringify(content).replaceAll(process.cwd(), "")).digest("hex").slice(0, 10);
}

function select(suite) {
  const asked = new Map();
  for (const id of fs.readFileSync(FOCUS_CASES, "utf8").split("\n")) asked.set(id, (asked.get(id) ?? 0) + 1);
  const tests = [];
  const scenarios = [];
  function add({ id, test, data }, kind) {
    const focusRollout = rollouts.push({ id, kind, rows: [], most: mostRows(suite, [data ?? {}, test]) }) - 1;
    const copy = { ...test, options: { ...test.options, repeat: 1 }, metadata: { ...test.metadata, focusRollout } };
    if (data) scenarios.push({ config: [data], tests: [copy] });
    else tests.push(copy);
  }

  // One control goes first, so that no result precedes it, and one last, after all that the providers have loaded.
  const cases = casesOf(suite).filter(({ id }) => asked.has(id));
  if (cases.length) add(controlFor(cases[0]), "control");
  for (const each of cases) for (let count = asked.get(each.id); count > 0; count--) add(each, "case");
  if (cases.length) add({ ...controlFor(cases.at(-1)), data: scenarios.length ? {} : undefined }, "control");
  return { ...suite, tests, scenarios };
}

// A test with the name and variables of a real one. Its answer is given, so no provider is called, and it is wrong.
function controlFor({ id, test, data }) {
  const value = randomUUID();
  const control = {
    description: test.description,
    vars: { ...data?.vars, ...test.vars },
    providerOutput: randomUUID(),
    assert: CONTROL_CHECKS.map((type) => ({ type, value: type === "javascript" ? "false" : value, metric: type })),
    // The project's defaults may call a model, or pass a test whose assertions fail.
    options: { disableDefaultAsserts: true, transform: undefined, postprocess: undefined },
    threshold: 1,
  };
  return { id, test: control };
}

// A test gives a row for each prompt, provider and value of a list. Where that is not plain, it waits for the end.
function mostRows(suite, parts) {
  const unsure = [defaultsOf(suite), ...parts].some(
    (part) =>
      part.options?.transformVars ||
      Object.values(part.vars ?? {}).some((value) => Array.isArray(value) || /^file:.*[*?[{]/.test(value)) ||
      listOf(part.assert).some(({ type }) => type === "select-best" || type === "max-score"),
  );
  return unsure ? Infinity : suite.prompts.length * suite.providers.length;
}

function report(rollout) {
  const result = resultOf(rollout.rows);
  // A project's own scoring function decides `pass` and may add scores, so there only a control's assertions count.
  if (rollout.kind === "control" && rollout.rows[0].testCase?.assertScoringFunction && result.scores)
    result.scores = Object.fromEntries(CONTROL_CHECKS.map((type) => [type, result.scores[type] ?? 0]));
  const perfect = result.scores && Object.values(result.scores).every((score) => score === 1);
  if (FOCUS_GIVE_EVIDENCE && rollout.kind === "case" && !perfect && written < MAX_LAUNCH_BYTES)
    result.evidence = evidenceOf(rollout.rows);
  const body = JSON.stringify({ case: rollout.id, ...result, feedback: bounded(result.feedback), error: bounded(result.error) });
  written += Buffer.byteLength(body);
  const signature = createHmac("sha256", `${FOCUS_SEAL} ${rollout.kind}`).update(body).digest("hex");
  fs.appendFileSync(FOCUS_RESULTS, `${signature} ${body}\n`);
  Object.assign(rollout, { done: true, rows: [] });
}

// Of the first row that failed, since a test gives one for each prompt, provider and value of a list.
function evidenceOf(rows) {
  const row = rows.find(({ success }) => !success) ?? rows[0];
  const checks = listOf(row.gradingResult?.componentResults).filter(({ assertion }) => assertion);
  const { http, ...metadata } = row.response?.metadata ?? {}; // the headers of a reply tell nothing of the case
  const fields = {
    input: row.vars ?? row.testCase?.vars,
    expected: checks.map(({ assertion: { type, value, metric }, pass, reason }) => ({ type, value, metric, pass, reason })),
    output: row.response?.output,
    provider: rows.length > 1 ? row.provider?.label || row.provider?.id : undefined,
    prompt: row.prompt?.raw,
    metadata,
  };
  const isEmpty = (value) => value == null || (typeof value === "object" && !Object.keys(value).length);
  const given = Object.entries(fields).filter(([, value]) => !isEmpty(value));
  return Object.fromEntries(given.map(([name, value]) => [name, bounded(value)]));
}

// As it is; or, if that is too long, both ends of its text, with no half of a secret beside the cut.
function bounded(value) {
  let text;
  try {
    text = typeof value === "string" ? value : JSON.stringify(value);
  } catch {
    return bounded(inspect(value, { depth: 8, maxStringLength: null })); // it has a cycle or a BigInt
  }
  if (!(text?.length > MAX_TEXT)) return value;
  const [head, tail] = [text.slice(0, MAX_TEXT / 2), text.slice(-MAX_TEXT / 2)];
  const lastWord = head.slice(-8000).split(/\s/).at(-1);
  return `${head.slice(0, head.length - lastWord.length)} … ${tail.replace(/^\S{1,8000}/, "")}`;
}

function judgeFailed({ metadata, assertion, reason }) {
  const unmarked = JUDGED.test(assertion?.type) && !/llm-rubric|g-eval/.test(assertion.type);
  return metadata?.graderError || (unmarked && JUDGE_ERROR.test(reason));
}

function resultOf(rows) {
  const checks = rows.flatMap((row) => listOf(row.gradingResult?.componentResults));
  const judged = checks.some((check) => JUDGED.test(check.assertion?.type));
  // promptfoo prices the provider's answer but not a judge's, and a part of the cost is not the cost.
  const priced = !judged && rows.every((row) => typeof row.response?.cost === "number");
  const cost = priced ? rows.reduce((sum, row) => sum + row.response.cost, 0) : null;
  const usages = rows.flatMap((row) => [row.response?.tokenUsage, row.gradingResult?.tokensUsed]);
  const tokens = usages.reduce((sum, usage) => sum + (usage?.total ?? 0), 0) || null;
  const errors = [
    ...rows.filter((row) => row.failureReason === PROVIDER_ERROR || !row.gradingResult).map((row) => row.error),
    ...checks.filter(judgeFailed).map((check) => `${check.assertion?.type}: ${check.reason}`),
  ];
  if (errors.length) return { error: errors.join("\n") || "The provider gave no output.", cost, tokens };

  const scores = new Map();
  const lower = (name, score) => scores.set(name, Math.min(scores.get(name) ?? 1, score));
  const metricOf = (check) => check.metadata?.assertionSet?.metric ?? check.assertion?.metric;
  for (const check of checks) if (metricOf(check) && !metricOf(check).includes("{{")) lower(metricOf(check), +check.pass);
  const decided = new Set(scores.keys());
  for (const row of rows) {
    lower("pass", +row.success);
    for (const [name, score] of Object.entries(row.namedScores ?? {}))
      if (!decided.has(name) && score >= 0 && score <= 1) lower(name, score);
  }
  const reasons = [
    ...checks.filter((check) => !check.pass).map((check) => check.reason),
    ...rows.filter((row) => !row.success).map((row) => row.gradingResult.reason),
  ];
  return { scores: Object.fromEntries(scores), feedback: [...new Set(reasons)].join("\n"), cost, tokens };
}

function list(suite) {
  const cases = casesOf(suite);
  const chained =
    cases.some(({ test }) => test.options?.storeOutputAs) || suite.prompts.some(({ raw }) => /\b_conversation\b/.test(raw));
  const problems = chained ? ["With storeOutputAs or _conversation a test needs earlier ones. Make each stand alone."] : [];
  const listing = { cases: cases.map(({ id }) => id), files: filesOf(suite), problems };
  fs.writeFileSync(FOCUS_LISTING, JSON.stringify(listing));
  process.exit(0);
}

// The configuration and every file that its tests name, but not the prompts and providers, which are under test.
function filesOf(suite) {
  const fromPromptfoo = createRequire(fs.realpathSync(process.argv[1]));
  const [yaml, { globSync }] = [fromPromptfoo("js-yaml"), fromPromptfoo("glob")];
  const files = new Set();

  function add(reference, folders) {
    const pattern = reference.replace(/^file:\/\//, "").replace(/(\.\w+)[:#][^/]*$|^#.*/, "$1");
    for (const cwd of pattern ? folders : [])
      for (const file of globSync(pattern, { cwd, absolute: true, nodir: true })) {
        if (files.has(file)) continue;
        files.add(file);
        if (/\.(ya?ml|json)$/.test(file)) walk(parse(file), ["", ""], [...new Set([...folders, path.dirname(file)])]);
      }
  }

  function parse(file) {
    try {
      return yaml.load(fs.readFileSync(file, "utf8"));
    } catch {
      return null; // a case's input need not be well-formed
    }
  }

  const seen = new Set();
  function walk(value, [parent, key], folders) {
    const underTest =
      ["prompts", "providers", "targets"].includes(key) ||
      (key === "provider" && !["options", "assert"].includes(parent)) ||
      (key === "vars" && parent === "defaultTest");
    if (underTest || seen.has(value)) return;
    if (typeof value === "string") {
      if (value.startsWith("file://") || ["tests", "scenarios", "vars", "$ref"].includes(key)) add(value, folders);
    } else if (value && typeof value === "object") {
      seen.add(value);
      for (const [name, item] of Object.entries(value)) walk(item, Array.isArray(value) ? [parent, key] : [key, name], folders);
    }
  }

  const configs = optionValues("-c", "--config");
  for (const name of [...(configs.length ? configs : ["."]), ...optionValues("-t", "--tests", "-v", "--vars")])
    add(fs.statSync(name, { throwIfNoEntry: false })?.isDirectory() ? `${name}/promptfooconfig.*` : name, ["."]);
  const { tests, scenarios, defaultTest } = suite; // a configuration in JavaScript, or a CSV file, shows its files here
  walk({ tests, scenarios, defaultTest }, ["", ""], [path.dirname([...files][0] ?? ".")]);
  return [...files];
}

function optionValues(...names) {
  const values = [];
  let option;
  for (const word of process.argv.flatMap((word) => word.split(/(?<=^--\w+)=/))) {
    if (word.startsWith("-")) option = word;
    else if (names.includes(option)) values.push(word);
  }
  return values;
}
