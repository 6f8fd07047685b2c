// One open conversation: its snapshot at the slider's seq, kept live by its stream of changes.

import * as api from "./api.js";
import { $, badge, dotted, fill, h, time, toggled } from "./dom.js";
import { subjectsOf } from "./subjects.js";
import { transcriptOf } from "./transcript.js";

const PAUSE_MS = 100;
const RETRY_MS = 1000;

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

export class Conversation {
  #closing = new AbortController();
  #seq = null; // null follows the present
  #latest = 0;
  #outdated = false;
  #drawing = false;
  #explanations = new Map();

  constructor(id, report) {
    this.id = id;
    this.report = report;
    toggled.clear();
    $("conversation").hidden = true;
  }

  close() {
    this.#closing.abort();
  }

  moveTo(seq) {
    this.#seq = seq;
    if (!this.following) this.following = this.#follow();
    else if (this.#latest) this.#redraw();
  }

  async #follow() {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      try {
        this.#latest = (await api.read(this.id, "", {}, signal)).watermark;
        this.#redraw();
        for await (const event of api.changes(this.id, { after: this.#latest }, signal)) {
          this.#latest = event.seq;
          if (this.#seq === null) this.#redraw();
          else this.#drawSlider();
        }
      } catch (error) {
        if (signal.aborted) return;
        // What was erased must not stay on the screen.
        if ([401, 403, 404, 410].includes(error.status)) $("conversation").hidden = true;
        this.report(error);
      }
      await sleep(RETRY_MS);
    }
  }

  // One request at a time, with pauses that grow with its cost, so that a busy conversation spares the worker.
  async #redraw() {
    this.#outdated = true;
    this.#drawSlider();
    if (this.#drawing) return;
    this.#drawing = true;
    while (this.#outdated && !this.#closing.signal.aborted) {
      this.#outdated = false;
      const began = performance.now();
      try {
        await this.#draw();
        await sleep(PAUSE_MS + 2 * (performance.now() - began));
      } catch (error) {
        if (this.#closing.signal.aborted) return;
        this.report(error);
        this.#outdated = true;
        await sleep(RETRY_MS);
      }
    }
    this.#drawing = false;
  }

  async #draw() {
    const { signal } = this.#closing;
    const snapshot = await api.read(this.id, "", { as_of: this.#seq }, signal);
    const pending = [];
    const explain = this.#explainer(snapshot, pending);
    const turns = transcriptOf(snapshot, explain);
    const subjects = subjectsOf(snapshot, explain);
    const [event] = await Promise.all([this.#eventAt(snapshot.watermark), Promise.allSettled(pending)]);
    signal.throwIfAborted();
    fill($("title"), titleOf(snapshot));
    fill($("event"), event ? captionOf(event) : "Before the first event");
    fill($("turns"), turns);
    fill($("subjects"), subjects);
    $("conversation").hidden = false;
    this.report(null);
  }

  // An explanation is asked for again only when a claim or a reply has come or gone.
  #explainer(snapshot, pending) {
    const versions = { subject: snapshot.claims.length, reply: snapshot.provenance.length };
    const earlier = this.#explanations;
    const kept = (this.#explanations = new Map());
    return (kind, query, render) => {
      const key = JSON.stringify([kind, query, versions[kind], snapshot.reducer_version]);
      const asked = { ...query, as_of: snapshot.watermark };
      const answer = earlier.get(key) ?? api.read(this.id, `/explain/${kind}`, asked, this.#closing.signal);
      kept.set(key, answer);
      answer.catch(() => kept.delete(key));
      pending.push(answer);
      return answer.then(render);
    };
  }

  async #eventAt(seq) {
    let found = null;
    if (seq === 0) return found;
    for await (found of api.changes(this.id, { after: seq - 1, until: seq }, this.#closing.signal));
    return found;
  }

  #drawSlider() {
    const seq = Math.min(this.#seq ?? Infinity, this.#latest);
    $("slider").max = this.#latest;
    $("slider").value = seq;
    $("position").value = `seq ${seq} of ${this.#latest}`;
    $("live").setAttribute("aria-pressed", this.#seq === null);
  }
}

export const statusOf = (summary) => [
  summary.attention && badge("failed"),
  summary.open_conflicts > 0 && badge("conflict", "conflicting"),
  summary.busy && badge("busy", "running"),
];

function titleOf(snapshot) {
  return h(
    "div",
    "line",
    h("h2", null, snapshot.conversation_id),
    statusOf(snapshot),
    snapshot.subjects.length > 0 && h("span", "quiet grow end", `projection ${snapshot.projection_hash.slice(0, 12)}`),
  );
}

function captionOf(event) {
  const what = event.subject ? `${event.subject.id} ${event.state ?? ""}` : (event.signal ?? event.message_id);
  return dotted(`${event.type} ${event.event_id}`, what, event.status, `admitted ${time(event.admitted_at)}`);
}
