// The page's requests to its own server.

import { pageData } from "../../../report/assets/viewer/dom.js";

export const page = pageData();
export const token = new URLSearchParams(location.search).get("token");

async function request(path, { method, body, ...query } = {}) {
  const address = `/api/${page.study}/${path}?${new URLSearchParams({ ...query, token })}`;
  const response = await fetch(address, { method, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The viewer has stopped. Start tomolens view again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** `details` are the `method`, a `body` to send as JSON, and the query's other parameters. */
export async function ask(path, details) {
  return (await request(path, details)).json();
}

/** A function that fetches the slices of an image, for a `Volume`. */
export function sliceLoader(path, query) {
  return async (index) => new Int16Array(await (await request(`${path}/${index}`, query)).arrayBuffer());
}

export const resultPath = (name) => `results/${encodeURIComponent(name)}`;
