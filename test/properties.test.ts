import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { normalise } from '../builders/layers/normalise.js';
import { formatSize, parseSize } from '../host/units.js';
import { formatReference, parseReference } from '../registry/remote/reference.js';

const holds = (...args) => fc.assert(fc.property(...args), { seed: 1, numRuns: 500 });
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined });

describe('a reference', () => {
  const reference = fc.record({
    host: fc.stringMatching(/^([a-z]{1,8}\.[a-z]{2,3}|localhost|\[::1\])(:[1-9]\d{0,3})?$/),
    repository: fc.stringMatching(/^[a-z0-9]{1,5}((\.|__?|-{1,3}|\/)[a-z0-9]{1,5}){0,4}$/),
    tag: fc.stringMatching(/^\w[\w.-]{0,127}$/),
    digest: maybe(fc.stringMatching(/^sha256:[0-9a-f]{64}$/)),
  });

  it('reads back as it was written', () => {
    holds(reference, (parts) => {
      expect(parseReference(formatReference(parts))).toEqual({ ...parts, isPlain: false });
    });
  });

  it('is refused as a wrong call, or else cannot lead out of its repository in a URL', () => {
    const piece = fc.constantFrom(
      'a',
      'b.io',
      '/',
      '/',
      ':',
      '1',
      '..',
      '@',
      '?',
      '#',
      '%2f',
      '\\',
      ' ',
      'http://',
      '\n',
    );
    const text = fc.oneof(
      fc.array(piece, { maxLength: 7 }).map((pieces) => pieces.join('')),
      fc.string({ unit: 'binary' }),
    );
    holds(text, (typed) => {
      let parsed = {};
      try {
        parsed = parseReference(typed);
      } catch (error) {
        expect(error.code).toBe('usage');
        return;
      }
      const path = `/v2/${parsed.repository}/manifests/${parsed.tag}`;
      expect(new URL(`https://${parsed.host}${path}`)).toMatchObject({ pathname: path, username: '', search: '' });
    });
  });
});

describe('a size', () => {
  it('means the same in every spelling', () => {
    const [suffix, space] = [fc.constantFrom('', 'b', 'B', 'iB'), fc.constantFrom('', ' ')];
    holds(fc.nat(4096), fc.nat(7), suffix, space, (amount, unit, end, gap) => {
      expect(parseSize(`${gap}${amount}${gap}${'kmgtKMGT'[unit]}${end}${gap}`)).toBe(amount * 1024 ** ((unit % 4) + 1));
    });
  });

  it('reads back from its printed form to within the rounding', () => {
    const bytes = fc.double({ min: 10, max: 52, noNaN: true }).map((power) => Math.round(2 ** power));
    holds(bytes, (size) => {
      expect(Math.abs(parseSize(formatSize(size)) / size - 1)).toBeLessThan(0.051);
    });
  });

  it('is a whole number of bytes or nothing, whatever is typed', () => {
    holds(fc.stringMatching(/^[-+\d.e ]{0,5}[kmgtxib]{0,3}$/), (text) => {
      expect(parseSize(text) ?? 0).toSatisfy((size) => Number.isInteger(size) && size >= 0);
    });
  });
});

describe('a normalised layer', () => {
  const EPOCH = 1000;
  const fileAt = (path) =>
    fc.record({
      path,
      type: fc.constant('file'),
      mode: fc.nat(0o7777),
      uid: fc.nat(),
      gid: fc.nat(),
      size: fc.nat(),
      mtime: fc.nat(2 * EPOCH),
      xattrs: maybe(fc.dictionary(fc.constantFrom('user.note', 'security.capability'), fc.string())),
    });
  const content = fc.array(fileAt(fc.stringMatching(/^(usr|home|srv|opt)\/(run\/|var\/log\/|etc\/)?[a-z.]{1,9}$/)));
  const traces = fc.array(
    fileAt(
      fc.stringMatching(
        /^((run|proc|var\/cache\/apt|var\/lib\/apt\/lists)\/[a-z]{1,5}|etc\/hostname|var\/log\/dpkg\.log)$/,
      ),
    ),
  );

  it('keeps all of what a step made but its late times, and is not changed by a second pass', () => {
    holds(content, (entries) => {
      const once = normalise(entries, EPOCH);
      expect(once).toEqual(entries.map((entry) => ({ ...entry, mtime: Math.min(entry.mtime, EPOCH) })));
      expect(normalise(once, EPOCH)).toEqual(once);
    });
  });

  it('is the same whenever and wherever its step ran', () => {
    const run = fc.record({ delay: fc.nat(), left: traces, origin: fc.string() });
    holds(content, run, run, (entries, ...runs) => {
      const [first, second] = runs.map(({ delay, left, origin }) => {
        const made = entries.map((entry) => ({
          ...entry,
          mtime: EPOCH + delay,
          xattrs: { ...entry.xattrs, 'trusted.overlay.origin': origin },
        }));
        return normalise([...left, ...made], EPOCH);
      });
      expect(first).toEqual(second);
    });
  });
});
