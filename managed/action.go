package managed

import (
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
)

// ActionIn returns the method of an ASP.NET Core controller that the first of some frames calls, or nil. ASP.NET Core
// calls an action through a method that it emits, into which the JIT inlines a small one, so that the stack may have no
// frame of the application.
func (r *Runtime) ActionIn(stack []Activation) *Position {
	const reach = 6
	calls := func(i int, prefix string) bool {
		return i < len(stack) && stack[i].isManaged() && strings.HasPrefix(stack[i].Code.method().name.Function(), prefix)
	}
	if r.core == nil || !stack[0].isManaged() || !strings.HasPrefix(stack[0].Code.method().name.Name, "lambda_method") ||
		!calls(1, "Microsoft.AspNetCore.Mvc.Infrastructure.ActionMethodExecutor+") && !calls(1, clr.ActionExecutor+".Execute") {
		return nil
	}
	callers := stack[1:min(len(stack), 1+reach)]
	for _, object := range slices.Concat(r.instancesIn(callers, clr.ActionExecutor), r.instancesIn(callers, clr.ActionInvoker)) {
		if m := r.describeMethod(r.core.ActionOf(object)); m.name.Name != "" && m.assembly != nil {
			return new(m.position())
		}
	}
	return nil
}
