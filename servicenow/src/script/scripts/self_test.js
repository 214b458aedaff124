/* exported main */

/**
 * Hands its text back, and names the classes that our other scripts use and this instance lacks.
 * @param {{text: string}} args
 */
function main(args) {
  /** @type {Record<string, string>} */
  var kinds = {
    GlideFilter: typeof GlideFilter,
    GlideImpersonate: typeof GlideImpersonate,
    GlideScopedEvaluator: typeof GlideScopedEvaluator,
    GlideUpdateManager2: typeof GlideUpdateManager2,
    GlideAction: typeof GlideAction,
    GlidePreviewProblemAction: typeof GlidePreviewProblemAction,
    sn_atf: typeof sn_atf
  };
  var missing = Object.keys(kinds).filter(function (name) {
    return kinds[name] === "undefined";
  });
  return { text: args.text, missing: missing };
}
