package rules

import (
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
)

// missingICU finds globalisation failing at start-up.
func missingICU(c *crash) []finding {
	printed := c.said("valid ICU package", "Failed to load app-local ICU") != ""
	if !printed && (c.roles&failsFast == 0 && !c.looksLikeFailFast() || c.blame == none || !strings.Contains(c.frames[c.blame].Function, "GlobalizationMode")) {
		return nil
	}
	return c.cause(report.MissingICU, certainIf(printed), ".NET could not load ICU, the library that it needs for cultures and text comparison.").
		next("Install libicu (icu-libs on Alpine), or do without cultures by setting DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1.").
		titled("ICU is missing: FailFast", "").alone()
}
