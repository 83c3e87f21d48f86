import type { Command } from 'commander';
import type { CallOptions } from '../host/progress.js';
import { notify } from '../host/progress.js';
import type { OverlayInfo, ServeOptions } from '../overlays/types.js';
import { addText, wholeNumber } from './flags.js';
import { fields } from './text.js';

export interface ListenFlags {
  host?: string;
  allowHost?: string[];
}

export interface GatewayFlags extends ListenFlags {
  auth?: boolean;
  anyUser?: boolean;
  apiPort?: number;
  vncPort?: number;
}

export function withListenFlags(command: Command): Command {
  return command
    .option('--host <address>', 'listen here instead of on 127.0.0.1; traffic is not encrypted')
    .option('--allow-host <name>', 'a further name under which clients reach this computer (repeatable)', addText);
}

export function withGatewayFlags(command: Command): Command {
  return withListenFlags(command)
    .option('--vnc-port <port>', "the desktop link's port", wholeNumber)
    .option('--api-port <port>', "the API's port", wholeNumber)
    .option('--auth', 'require a token, as by default')
    .option('--no-auth', 'require no token, for clients that cannot send one');
}

export function serveOptions({ auth, apiPort, vncPort, host, allowHost }: GatewayFlags): ServeOptions {
  return { auth, apiPort, vncPort, host, allowedHosts: allowHost };
}

export function describeLinks({ id, vnc_url, api_url, agent_url }: OverlayInfo): string {
  return fields({ Overlay: id, Desktop: vnc_url, API: api_url, Agent: agent_url });
}

/** Only Linux tells whose a connection is. */
export function warnIfOpen(info: OverlayInfo | undefined, { anyUser }: GatewayFlags, call: CallOptions): void {
  if (!info?.api_url || new URL(info.api_url).pathname !== '/' || (process.platform === 'linux' && !anyUser)) return;
  notify(call, 'Warning: with --no-auth, every user and program on this computer can control the machine.');
}
