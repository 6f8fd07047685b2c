// The list of conversations, and the address: #c=ID shows one live, and #c=ID&seq=N as it was.

import * as api from "./api.js";
import { Conversation, statusOf } from "./conversation.js";
import { $, button, count, fill, h, link } from "./dom.js";

const LIST_EVERY_MS = 2000;
const PAGE_MAX = 1000;
const sections = [
  { title: "Needs attention", query: { attention: true }, limit: 25 },
  { title: "Open conflicts", query: { attention: false, conflicts: true }, limit: 25 },
  { title: "Recent", query: { attention: false, conflicts: false }, limit: 25 },
];
const troubles = new Map();
let open = null;
let listed = "";
let listings = 0;

function report(source, error) {
  if (error) troubles.set(source, error);
  else troubles.delete(source);
  const [first] = troubles.values();
  const needsToken = first?.status === 401;
  $("sign-in").hidden = !needsToken;
  $("welcome").hidden = Boolean(open || first);
  $("notice").hidden = !first || (needsToken && !api.hasToken());
  if (first) fill($("notice"), first instanceof api.Refusal ? first.message : "The worker does not answer.");
}

async function drawList() {
  const listing = ++listings;
  const prefix = $("prefix").value;
  try {
    const pages = await Promise.all(sections.map(({ query, limit }) => api.list({ ...query, limit, prefix })));
    if (listing !== listings) return;
    report("list", null);
    // An unchanged list keeps its elements, and so the keyboard's focus.
    const drawn = JSON.stringify([pages, open?.id]);
    if (drawn === listed) return;
    listed = drawn;
    const shown = pages.map((page, index) => page.conversations.length > 0 && sectionOf(sections[index], page));
    fill($("list"), shown.some(Boolean) ? shown : h("p", "quiet", "No conversations."));
  } catch (error) {
    report("list", error);
  }
}

function sectionOf(section, page) {
  const more = () => {
    section.limit = Math.min(section.limit * 4, PAGE_MAX);
    drawList();
  };
  const itemOf = (summary) =>
    link(
      summary.conversation_id === open?.id ? "item open" : "item",
      { c: summary.conversation_id },
      h("span", "name", summary.conversation_id),
      h("span", "line", h("span", "quiet grow", count(summary.watermark, "event")), statusOf(summary)),
    );
  const hasMore = page.next && section.limit < PAGE_MAX;
  return h("section", null, h("h3", null, section.title), page.conversations.map(itemOf), hasMore && button("More", more));
}

function followAddress() {
  const place = new URLSearchParams(location.hash.slice(1));
  const id = place.get("c") || undefined;
  if (id !== open?.id) {
    open?.close();
    open = id ? new Conversation(id, (error) => report("conversation", error)) : null;
    $("conversation").hidden = true;
    document.title = id ? `${id} · turnfold` : "turnfold";
    report("conversation", null);
    drawList();
  }
  open?.moveTo(/^\d{1,15}$/.test(place.get("seq")) ? Number(place.get("seq")) : null);
}

const go = (place) => (location.hash = new URLSearchParams(place));

function onSubmit(id, action) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

addEventListener("hashchange", followAddress);
$("slider").addEventListener("input", () => open.moveTo($("slider").valueAsNumber));
$("slider").addEventListener("change", () => go({ c: open.id, seq: $("slider").value }));
$("live").addEventListener("click", () => go({ c: open.id }));
$("prefix").addEventListener("input", drawList);
onSubmit("find", () => $("prefix").value && go({ c: $("prefix").value }));
onSubmit("sign-in", () => {
  api.useToken($("token").value);
  location.reload();
});

followAddress();
for (;;) {
  if (!document.hidden) await drawList();
  await new Promise((wake) => setTimeout(wake, LIST_EVERY_MS));
}
