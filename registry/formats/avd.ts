import { z } from 'zod';
import { readTail } from '../../host/files.js';
import type { Digest, HashedFile } from '../digest.js';
import type { Golden, SdkPin } from '../golden.js';
import { digestSchema, parseForeign } from '../oci.js';
import { checkChain } from './disks.js';

/** What an Android golden has beside its data partition: the disk with that partition's keys, an `SdkPin`, and adb's key. */
export const AVD_EXTRAS = {
  keys: 'android-keys.qcow2',
  image: 'android-image.json',
  adbKey: 'android-adbkey',
} as const;

const IMAGE_PATH = /^system-images;android-\d{2};(default|google_apis|google_apis_playstore);(x86_64|arm64-v8a)$/;
const MAX_PIN_BYTES = 4096;

export const archiveNameSchema: z.ZodString = z.string().regex(/^\w[\w.-]*\.zip$/);

const imagePinSchema = z.object({
  path: z.string().regex(IMAGE_PATH),
  revision: z.string().regex(/^\d+(\.\d+){0,2}$/),
  archive: z.object({ file: archiveNameSchema, sha256: digestSchema }).optional(),
});

export const sdkPinSchema: z.ZodType<SdkPin> = imagePinSchema.extend({
  path: z.literal('emulator').or(imagePinSchema.shape.path),
});

/** The system image that a golden's data belongs to. A golden has no say in which emulator runs it. */
export async function readImagePin({ path }: HashedFile): Promise<SdkPin> {
  const bytes = Buffer.from(await readTail(path, MAX_PIN_BYTES));
  return parseForeign(imagePinSchema, bytes, "The image's reference to its system image");
}

/** Refuses an AVD from elsewhere that would lead the emulator to any file but its own. */
export async function checkAvd(
  { files, extras = {} }: Golden,
  fileOf: (digest: Digest | undefined) => HashedFile,
): Promise<void> {
  await checkChain(files.map(fileOf));
  await checkChain([fileOf(extras[AVD_EXTRAS.keys])]);
  await readImagePin(fileOf(extras[AVD_EXTRAS.image]));
}
