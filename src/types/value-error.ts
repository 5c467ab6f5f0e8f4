const MAX_DISPLAY_LENGTH = 60;

/** An invalid value or type declaration. The message states the cause, and the caller adds the location. */
export class ValueError extends Error {
  constructor(
    message: string,
    /** The value is valid except that it exceeds the declared length or precision. */
    readonly isTooLong = false,
  ) {
    // Capturing a stack trace costs microseconds, a body may have millions of invalid values, and it is never shown.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** Abbreviates and quotes user input for an error message. */
export function quoteText(text: string): string {
  return JSON.stringify(abbreviateValue(text));
}

export function abbreviateValue(value: unknown): string {
  const text = String(value);
  return text.length > MAX_DISPLAY_LENGTH ? `${text.slice(0, MAX_DISPLAY_LENGTH)}…` : text;
}
