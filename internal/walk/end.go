package walk

import (
	"errors"
	"fmt"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/machine/memory"
)

// explainEnd names the reason why a walk stopped at last, and what would extend it.
func (t *Target) explainEnd(last *step, reason error) (report.End, string) {
	var absent memory.AbsentError
	if _, err := memory.Word(t.Memory, t.Process.Arch, last.floor); errors.Is(reason, errNoTable) && err != nil {
		reason = err
	}
	switch {
	case reason == nil:
		return report.Complete, ""
	case errors.Is(reason, errFrameLimit):
		return report.FrameLimit, fmt.Sprintf("The walk stopped because %v.", reason)
	case errors.As(reason, &absent) && !t.lacksImage(last):
		return report.MissingMemory, fmt.Sprintf("The walk stopped because %v. %s", absent, t.wayToMoreMemory())
	case t.lacksImage(last):
		return report.MissingImage, fmt.Sprintf(
			"The last frame's unwind tables are in %s, which is not here. Give that file with --images or --sysroot.", last.module.Name())
	default:
		return report.NoCaller, fmt.Sprintf("The last frame cannot be unwound: %v.", reason)
	}
}

func (t *Target) lacksImage(s *step) bool {
	if s.module == nil || s.hasTable() {
		return false
	}
	status := t.ImageOf(s.module).Status
	return status == backtrace.Missing || status == backtrace.Mismatch
}

func (t *Target) wayToMoreMemory() string {
	switch {
	case t.Process.MissingBytes > 0:
		return "The core was cut short."
	case t.Process.Source == backtrace.Createdump:
		return "A minidump can leave out part of a stack; a full dump (DOTNET_DbgMiniDumpType=4) has it all."
	case t.Process.Source.IsCore():
		return "The stack pointer may be wrong."
	default:
		return "A core file has the whole stack."
	}
}
