import { type Document, type ErrorCode, Lexer, Parser, parseDocument, type YAMLError } from 'yaml';
import { LIMITS } from './limits.js';
import type { SourceFile } from './source-file.js';

export const QUOTE_COLON = 'text that contains ": " must be in quotes or in a "|" block';
export const TOO_DEEP: string = `values nest more than ${LIMITS.nesting} levels deep`;
export const TOO_MANY_VALUES: string = `the file has more than ${LIMITS.values} values, counting those that aliases repeat`;

const MAX_TOKENS_PER_VALUE = 5;

const MESSAGES: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: 'this line is indented with a tab; YAML needs spaces',
  MULTIPLE_DOCS: 'a second YAML document starts here; a file holds one recipe',
};

/** Parses YAML with every scalar left as text, so that `0644` and `22.10` survive. Reports what is not YAML. */
export function parseYaml(file: SourceFile): Document.Parsed | undefined {
  const runaway = findRunaway(file.text);
  if (runaway) {
    file.report(runaway.offset, [], runaway.message);
    return undefined;
  }
  // Duplicate keys are left to the tree, which knows their path and can carry on past them.
  const document = parseDocument(file.text, { schema: 'failsafe', uniqueKeys: false, prettyErrors: false });
  if (document.errors.length === 0) return document;

  // One slip sets off more errors on its line, and a tab sets them off all over the file.
  const tabs = document.errors.filter(({ code }) => code === 'TAB_AS_INDENT');
  const reportedLines = new Set<number>();
  for (const error of tabs.length > 0 ? tabs : document.errors) {
    const [offset] = error.pos;
    const { line } = file.positionOf(offset);
    if (!reportedLines.has(line)) file.report(offset, [], explain(error, file.lineAt(offset)));
    reportedLines.add(line);
  }
  return undefined;
}

/** Building a document recurses and is slow on huge input, so a first pass stops where either runs away. */
function findRunaway(text: string): { offset: number; message: string } | undefined {
  const parser = new Parser();
  let tokens = 0;
  for (const lexeme of new Lexer().lex(text)) {
    const { offset } = parser;
    Array.from(parser.next(lexeme));
    // The stack also holds the document and the scalar being read.
    if (parser.stack.length > LIMITS.nesting + 2) return { offset, message: TOO_DEEP };
    if (/^[^\s#]/.test(lexeme) && ++tokens > LIMITS.values * MAX_TOKENS_PER_VALUE) {
      return { offset, message: TOO_MANY_VALUES };
    }
  }
  return undefined;
}

function explain({ code, message }: YAMLError, line: string): string {
  const known = MESSAGES[code];
  if (known) return known;
  if (/(^ *|[:-])[^\S \t]/.test(line)) return 'this line has a no-break or other special space; use plain spaces';
  if (line.startsWith('```')) return 'this line is a Markdown code fence; remove it';
  if (code === 'BLOCK_AS_IMPLICIT_KEY' && /: .*:( |$)/.test(line)) return QUOTE_COLON;
  if (/[[{,:]\s*[^\s"']*\$\{/.test(line) && /(^\s*|[:-] +)[[{]/.test(line)) {
    return 'text that contains a variable must be in quotes inside [ ] or { }';
  }
  const reason = `invalid YAML: ${message.charAt(0).toLowerCase()}${message.slice(1).replace(/\s+/g, ' ')}`;
  if (code === 'BLOCK_AS_IMPLICIT_KEY') return `${reason}; check the indentation of the next line`;
  const startsWithPunctuation = /^\s*(- +|(- +)?[\w-]+: +)(["'].*["']\s*\S|\[.*\]\s*\S|\{.*\}\s*\S|[@`%])/.test(line);
  return startsWithPunctuation ? `${reason}; put text that starts with punctuation in a "|" block` : reason;
}
