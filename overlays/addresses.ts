import { createHmac } from 'node:crypto';
import { isIPv6 } from 'node:net';
import { hostname } from 'node:os';
import type { OverlayInfo } from './types.js';

/** Among allowed hosts, it stands for every name. */
export const ANY_HOST = '*';

/** Where an HTTP server of gilt's listens, and whom it lets in. */
export interface Access {
  host: string;
  /** Host names that requests may carry, beside addresses and this computer's own names. */
  allowed_hosts: string[];
  /** Without one, only this user and root are let in. */
  token?: string;
  /** Without a token, everybody is let in. */
  any_user?: boolean;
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

/** It allows only the screen, mouse and keyboard, and tells nothing of the token that it is made from. */
export function agentToken(token: string): string {
  return createHmac('sha256', token).update('agent').digest('base64url').slice(0, 32);
}

export function linksOf(gateway: GatewayRecord | undefined): Pick<OverlayInfo, 'api_url' | 'agent_url' | 'vnc_url'> {
  if (!gateway?.ports.api) return {};
  const { api, vnc } = gateway.ports;
  return {
    api_url: baseUrl(gateway, api),
    agent_url: vnc && gateway.token ? baseUrl({ ...gateway, token: agentToken(gateway.token) }, api) : undefined,
    vnc_url: vnc ? `${baseUrl(gateway, vnc)}/` : undefined,
  };
}
