import { isIPv6 } from 'node:net';
import { hostname } from 'node:os';

/** Among allowed hosts, it stands for every name. */
export const ANY_HOST = '*';

/** Where an HTTP server of gilt's listens, and whom it lets in. */
export interface Access {
  host: string;
  /** Host names that requests may carry, beside addresses and this computer's own names. */
  allowed_hosts: string[];
  /** Absent when everybody is let in. */
  token?: string;
}

export interface GatewayRecord extends Access {
  /** A port is 0 until the service has bound one. A machine without a screen has no `vnc`. */
  ports: { api: number; vnc?: number };
}

/** An address that carries its token, with no slash at the end. */
export function baseUrl({ host, token }: Access, port: number): string {
  const name = ['0.0.0.0', '::'].includes(host) ? hostname() : host;
  return `http://${isIPv6(name) ? `[${name}]` : name}:${port}${token ? `/${token}` : ''}`;
}

export function linksOf(gateway: GatewayRecord | undefined): { api_url?: string; vnc_url?: string } {
  if (!gateway?.ports.api) return {};
  const { api, vnc } = gateway.ports;
  return { api_url: baseUrl(gateway, api), vnc_url: vnc ? `${baseUrl(gateway, vnc)}/` : undefined };
}
