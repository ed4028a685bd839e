// The HTTP API. A refusal becomes an Error whose message is the server's reason.

import { withoutFlags } from "./format.js";

const UNREACHABLE = "Plasmagraph does not answer. If lb ui was stopped, start it again and open its new link.";

export const get = (path, query) => call("GET", address(path, query));
export const post = (path, body) => call("POST", path, body);
export const patch = (path, body) => call("PATCH", path, body);
export const remove = (path) => call("DELETE", path);

/** The browser sends the token only to addresses below the page's own. */
export const belowPage = (path) => path.replace(/^\//, "./");

/** A template tag that keeps each value within one segment of the path. */
export const path = (texts, ...values) => String.raw({ raw: texts }, ...values.map(encodeURIComponent));

export function address(path, query = {}) {
  const stated = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return stated.length ? `${path}?${new URLSearchParams(stated)}` : path;
}

/** The server-sent events of a request, as objects. */
export async function* events(method, path, body, signal) {
  const reader = (await send(method, path, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (pending + chunk.value).split("\n");
    pending = lines.pop();
    yield* lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice("data: ".length)));
  }
}

async function call(method, path, body) {
  const response = await send(method, path, body);
  return response.status === 204 ? null : response.json();
}

async function send(method, path, body, signal) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const content = isJson ? { body: JSON.stringify(body), headers: { "content-type": "application/json" } } : { body };
  const response = await fetch(belowPage(path), { method, signal, ...content }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const unexplained = `Plasmagraph failed with status ${response.status}. The log of lb ui has the cause.`;
  throw new Error(withoutFlags(problem.detail ?? unexplained));
}
