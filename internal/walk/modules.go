package walk

import "github.com/stackstitch/stackstitch/backtrace"

// UsedModule is a module that a report rests on.
type UsedModule struct {
	Target *Target
	Module *backtrace.Module
	Image  backtrace.Image
}

// UsedModules returns the modules that frames lie in, in order of their first frame, and then the runtime's.
func UsedModules(targets []*Target, stacks []*Stack) []UsedModule {
	var used []UsedModule
	seen := map[*backtrace.Module]bool{nil: true}
	add := func(target *Target, module *backtrace.Module) {
		if !seen[module] {
			seen[module] = true
			used = append(used, UsedModule{target, module, target.ImageOf(module)})
		}
	}
	for _, stack := range stacks {
		for i := range stack.Frames {
			add(stack.Target, stack.Frames[i].Image)
		}
	}
	for _, target := range targets {
		add(target, target.Runtime.Identity().Module)
	}
	return used
}
