// Node's own fetch() ignores the proxy variables that curl, pip and npm follow.
import type { Dispatcher } from "undici";

/** npm passes its own settings to an install script as the npm_config_ variables. */
const variables = {
  httpProxy: ["http_proxy", "HTTP_PROXY", "npm_config_proxy"],
  httpsProxy: ["https_proxy", "HTTPS_PROXY", "npm_config_https_proxy"],
  noProxy: ["no_proxy", "NO_PROXY", "npm_config_noproxy"],
};

const firstSet = (names: string[]) => names.find((name) => process.env[name]);

function proxyIn(names: string[]): string {
  const name = firstSet(names);
  if (!name) return "";
  const value = process.env[name]!.trim();
  const url = value.includes("://") ? value : `http://${value}`;
  // The value is not quoted, since it may hold a password.
  if (!URL.canParse(url)) throw new Error(`${name} is not an address such as http://proxy.example.com:3128`);
  return url;
}

/** Sends each request through the proxy that the environment names for it, if there is one. */
export async function proxyDispatcher(): Promise<Dispatcher> {
  const { EnvHttpProxyAgent } = await import("undici");
  const noProxy = firstSet(variables.noProxy);
  return new EnvHttpProxyAgent({
    httpProxy: proxyIn(variables.httpProxy),
    httpsProxy: proxyIn(variables.httpsProxy),
    noProxy: noProxy && process.env[noProxy],
  });
}

/** What to check about proxies after a download has failed. */
export function proxyAdvice(): string {
  const name = firstSet([...variables.httpsProxy, ...variables.httpProxy]);
  return name
    ? `check the proxy in ${name}, and if it has a certificate of its own, name that file in NODE_EXTRA_CA_CERTS`
    : "if only a proxy leads out of this network, name it in HTTPS_PROXY";
}
