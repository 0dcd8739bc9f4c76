/** `Symbol.asyncDispose`, or where Node lacks it, the symbol that compilers of `await using` fall back to. */
exports.asyncDispose = /** @type {typeof Symbol.asyncDispose} */ (
  Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose")
);
