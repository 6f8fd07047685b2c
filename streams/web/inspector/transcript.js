// The transcript, turn by turn.

import { badge, code, count, disclosure, dotted, h, link, longText, some, time } from "./dom.js";

const SCAFFOLDING = new Set(["step-start", "step-finish"]);

export function transcriptOf(snapshot, explain) {
  const rows = new Map(snapshot.turns.map((turn) => [turn.turn_id, []]));
  for (const row of snapshot.transcript) rows.get(row.turn_id)?.push(row);
  const provenance = new Map(snapshot.provenance.map((record) => [record.message_id, record]));
  const showRow = (row) => rowOf(row, provenance.get(row.message_id), explain);
  const showTurn = (turn) =>
    turnOf(turn, some(`rows:${turn.turn_id}`, rows.get(turn.turn_id), showRow, "row"));
  return [
    snapshot.turns.length ? some("turns", snapshot.turns, showTurn, "turn", true) : h("p", "quiet", "No turns."),
    snapshot.reverted && h("p", "quiet", "A revert hides the rows after this."),
  ];
}

function turnOf(turn, rows) {
  const facts = dotted(
    turn.model,
    turn.retries && (turn.retries === 1 ? "1 retry" : `${turn.retries} retries`),
    turn.cost && `$${turn.cost.toFixed(3)}`,
  );
  return h(
    "article",
    `card turn ${turn.outcome}`,
    h("div", "line", badge(turn.outcome), h("span", "quiet grow", facts), h("span", "quiet", time(turn.started_at))),
    rows,
    turn.outcome === "failed" && failureOf(turn),
  );
}

function failureOf({ turn_id, error, retry }) {
  return h(
    "div",
    "failure",
    h("strong", null, error?.name ?? "Failed with no error given"),
    error?.message && longText(`error:${turn_id}`, error.message),
    retry && planOf(retry),
  );
}

function planOf(plan) {
  return h(
    "p",
    "plan",
    h("strong", null, "Retry plan: "),
    plan.revert_to ? ["revert to ", code(plan.revert_to), ", then "] : [],
    plan.resend ? ["send ", code(plan.message_id), " again with its parts"] : ["run ", code(plan.message_id), " again"],
    ["model", "agent", "effort"].map((name) => plan[name] && [`, ${name} `, code(plan[name])]),
  );
}

function rowOf(row, provenance, explain) {
  const parts = row.parts.filter((part) => !SCAFFOLDING.has(part.part_type));
  return h(
    "div",
    `row ${row.role}`,
    h("div", "who", row.role === "user" ? "User" : "Agent"),
    h(
      "div",
      "said",
      some(`parts:${row.message_id}`, parts, (part) => partOf(row, part), "part"),
      row.synthetic && h("p", "quiet", "Not yet seen by the runtime"),
      row.error && h("p", row.stopped ? "quiet" : "error", row.stopped ? "Stopped" : row.error.name),
      provenance && basisOf(provenance, explain),
    ),
  );
}

function partOf(row, part) {
  const key = JSON.stringify([row.message_id, part.part_id]);
  if (part.part_type === "text") return longText(key, part.text ?? "");
  const body = [part.text, part.mime, part.url, part.data].filter(Boolean).join("\n");
  const summary = [code(part.part_type), h("span", "quiet", dotted(toolOf(part), part.status))];
  return disclosure(`part:${key}`, summary, () => longText(key, body, "text data"));
}

function toolOf(part) {
  try {
    const { tool } = JSON.parse(part.data);
    return typeof tool === "string" ? tool : null;
  } catch {
    return null;
  }
}

function basisOf(record, explain) {
  const stale = record.stale_subjects.length > 0;
  const summary = [
    h("span", "quiet", `Built on seq ${record.watermark} (${record.basis})`),
    stale && badge("stale"),
  ];
  const body = () => explain("reply", { message: record.message_id }, explanationOf);
  return disclosure(`basis:${record.message_id}`, summary, body, stale);
}

function explanationOf(reply) {
  const changed = ({ subject, then, now }) =>
    h(
      "p",
      "changed",
      [code(subject.id), " went from ", h("strong", null, then.join(" or ") || "unknown")],
      [" to ", h("strong", null, now.join(" or ")), " before this reply ended"],
    );
  const claim = ({ subject, state, seq, event_id }) =>
    h(
      "p",
      null,
      [code(subject.id), " ", h("strong", null, state), h("span", "quiet", " by ")],
      link(null, { c: reply.conversation_id, seq }, event_id),
    );
  return h(
    "div",
    "basis",
    some(`stale:${reply.message_id}`, reply.stale, changed, "subject"),
    some(`read:${reply.message_id}`, reply.claims, claim, "claim"),
    h(
      "p",
      "quiet",
      `${count(reply.claims.length, "claim")} stood at `,
      link(null, { c: reply.conversation_id, seq: reply.watermark }, `seq ${reply.watermark}`),
    ),
  );
}
