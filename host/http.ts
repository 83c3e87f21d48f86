import { type Dispatcher, EnvHttpProxyAgent, interceptors } from 'undici';

const SILENCE_TIMEOUT_MS = 60_000;

/** An HTTP client that honours the proxy variables in `env`. `ca` replaces Node's authorities. Destroy it after use. */
export function openHttp(env: NodeJS.ProcessEnv, ca?: string[]): Dispatcher {
  const variable = (name: string): string => env[name] || env[name.toUpperCase()] || '';
  return new EnvHttpProxyAgent({
    httpProxy: variable('http_proxy'),
    httpsProxy: variable('https_proxy'),
    noProxy: variable('no_proxy'),
    // Caching proxies commonly refuse CONNECT to port 80.
    proxyTunnel: false,
    connect: { ca },
    requestTls: { ca },
    proxyTls: { ca },
    headersTimeout: SILENCE_TIMEOUT_MS,
    bodyTimeout: SILENCE_TIMEOUT_MS,
  });
}

export function followingRedirects(http: Dispatcher): Dispatcher {
  return http.compose(interceptors.redirect({ maxRedirections: 10 }));
}

/** A URL that may be shown, and the header that carries what was taken out of it. */
export function splitCredentials(text: string): { url: string; headers: Record<string, string> } {
  const url = new URL(text);
  const pair = decodeURIComponent(`${url.username}:${url.password}`);
  url.username = url.password = '';
  return {
    url: url.href,
    headers: pair === ':' ? {} : { authorization: `Basic ${Buffer.from(pair).toString('base64')}` },
  };
}
