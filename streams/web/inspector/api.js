// The HTTP API. Streams are read with fetch, since EventSource cannot send a token.

const TOKEN_KEY = "turnfold-token";

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const useToken = (token) => sessionStorage.setItem(TOKEN_KEY, token.trim());

async function request(path, query, signal) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` } : {};
  const response = await fetch(`v1/${path}?${new URLSearchParams(given)}`, { headers, signal });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Refusal(response.status, problem.detail ?? response.statusText);
  }
  return response;
}

// A browser would rewrite the ids "." and ".." in a path, so the id goes in the query.
const about = (id, route, query, signal) =>
  request(`conversations/-${route}`, { conversation: id, ...query }, signal);

export const list = async (query) => (await request("conversations", query)).json();
export const read = async (id, route, query, signal) => (await about(id, route, query, signal)).json();

export async function* changes(id, query, signal) {
  const response = await about(id, "/changes", query, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}
