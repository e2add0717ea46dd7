package clr

import (
	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Homes returns where compiled code keeps its variables. There are none for IL that was rewritten, whose locals
// need not be those of the assembly.
func (r *Runtime) Homes(jit *JIT) ([]debuginfo.Home, error) {
	if _, rewritten, err := r.Bounds(jit); rewritten || err != nil || jit.DebugInfo == 0 {
		return nil, err
	}
	return debuginfo.HomesFromJIT(memory.ReaderAt(r.memory, jit.DebugInfo), 0, r.major, r.arch)
}
