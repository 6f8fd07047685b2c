// Each subject, with the claims that won and lost and why.

import { badge, disclosure, dotted, h, link, longText, some, time } from "./dom.js";

const OPEN_AT_FIRST = 6;
const KINDS = {
  current_state_assertion: "assertion",
  state_change: "change",
  historical_observation: "observation",
};

const nameOf = (subject) => JSON.stringify([subject.type, subject.id]);

export function subjectsOf(snapshot, explain) {
  const inConflict = (subject) => subject.status === "conflicting";
  const subjects = snapshot.subjects.toSorted((a, b) => inConflict(b) - inConflict(a));
  const standing = new Set(subjects.map(nameOf));
  const others = snapshot.claims.filter((claim) => !claim.subject || !standing.has(nameOf(claim.subject)));
  const showSubject = (subject, index) => subjectOf(subject, explain, index < OPEN_AT_FIRST);
  const showOthers = () => claimsOf("others", snapshot.conversation_id, others);
  return [
    subjects.length ? some("subjects", subjects, showSubject, "subject") : h("p", "quiet", "No subjects."),
    others.length > 0 &&
      h("article", "card", disclosure("others:open", h("span", "quiet", "Other claims"), showOthers, true)),
  ];
}

function subjectOf(subject, explain, openAtFirst) {
  const key = nameOf(subject);
  const conflicting = subject.status === "conflicting";
  const summary = [
    h("span", "grow", h("span", "type", subject.type), h("strong", null, subject.id)),
    badge(conflicting ? `conflict: ${subject.states.join(" or ")}` : subject.states[0], subject.status),
  ];
  const render = (explanation) => claimsOf(key, explanation.conversation_id, explanation.claims);
  const body = () => explain("subject", { type: subject.type, id: subject.id }, render);
  return h("article", `card subject ${subject.status}`, disclosure(`subject:${key}`, summary, body, openAtFirst));
}

function claimsOf(key, conversationId, claims) {
  const stands = (claim) => claim.class === "current" || claim.class === "conflicting";
  const ordered = claims.toSorted((a, b) => stands(b) - stands(a) || b.seq - a.seq);
  return some(`claims:${key}`, ordered, (claim) => claimOf(conversationId, claim), "claim");
}

function claimOf(conversationId, claim) {
  const evidence = dotted(
    `${KINDS[claim.kind]} by ${claim.authority}`,
    claim.version !== null && `version ${claim.version}`,
    time(claim.time) + (claim.borrowed ? " (borrowed)" : ""),
  );
  return h(
    "div",
    `claim ${claim.class}`,
    h(
      "div",
      "line",
      h("strong", "state", claim.state),
      h("span", "class grow", claim.class),
      link(null, { c: conversationId, seq: claim.seq }, dotted(claim.event_id, `seq ${claim.seq}`)),
    ),
    claim.reason && h("p", "reason", claim.reason),
    claim.text && longText(`claim:${claim.seq}`, claim.text, "text quiet"),
    h("p", "quiet", evidence),
  );
}
