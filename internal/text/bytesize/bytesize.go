// Package bytesize puts a number of bytes into words.
package bytesize

import (
	"fmt"

	"github.com/stackstitch/stackstitch/internal/text/english"
)

// Words returns "900 bytes", "64 MiB" or "1.5 GiB".
func Words(bytes int64) string {
	if bytes < 1<<10 {
		return english.Count(bytes, "byte")
	}
	value, units := float64(bytes)/(1<<10), "KMGT"
	for value >= 1<<10 && len(units) > 1 {
		value, units = value/(1<<10), units[1:]
	}
	if value < 9.95 && value != float64(int(value)) {
		return fmt.Sprintf("%.1f %ciB", value, units[0])
	}
	return fmt.Sprintf("%.0f %ciB", value, units[0])
}
