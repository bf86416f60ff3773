// DOM helpers and the API client. Strings always become text nodes, never markup.

export const $ = (selector) => document.querySelector(selector);

// Children may be nested in arrays. Null, undefined, false and "" are skipped.
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export class ConnectionError extends Error {}

export async function callApi(name, body = {}) {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${name}`, request).catch(() => null);
  // 403 means that another launch, with another token, now has the port.
  if (!response || response.status === 403) {
    throw new ConnectionError("Covey has stopped. Start it again to continue.");
  }
  const payload = await response.json();
  if (!response.ok) throw new Error(payload.error);
  return payload;
}
