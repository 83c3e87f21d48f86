declare module 'x11/lib/keysyms.js' {
  const keysyms: Record<string, { code?: number }>;
  export default keysyms;
}
