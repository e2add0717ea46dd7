package managed

import (
	"context"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
)

// Heap walks the heap, which takes time in proportion to its objects. locals is called only if the threads' references
// are needed. If ctx ends, the result is not to be used.
func (r *Runtime) Heap(ctx context.Context, locals func() []backtrace.Local) backtrace.Heap {
	if r.core == nil {
		return backtrace.Heap{Unreadable: "it is read only from a dump of CoreCLR"}
	}
	census := r.core.Census(ctx, locals)
	if path := census.Path; path != nil && len(path.Steps) > 0 && len(census.Types) > 0 {
		kinds := map[clr.RootKind]backtrace.RootKind{clr.StaticRoot: backtrace.StaticRoot, clr.LocalRoot: backtrace.LocalRoot, clr.HandleRoot: backtrace.HandleRoot}
		census.Types[0].Path = &backtrace.RootPath{Root: kinds[path.Kind], Name: path.Root, Steps: path.Steps}
	}
	return census.Heap
}
