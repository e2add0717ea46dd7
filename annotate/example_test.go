package annotate_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/stackstitch/stackstitch/annotate"
)

// An input is the path of a core, a pack or a text file. Here it is "-", which stands for Options.Stdin.
func Example() {
	const pasted = `Program received signal SIGSEGV, Segmentation fault.
#0  0x0000000000000000 in ?? ()
#1  0x00007f3a1c4011a9 in notify (order=0x55d0c0de12a0) at shop.c:41
#2  0x00007f3a1c401230 in ring_up () at shop.c:58
`
	crash, err := annotate.Run(context.Background(), []string{"-"}, annotate.Options{Stdin: strings.NewReader(pasted)})
	if err != nil {
		log.Fatal(err)
	}
	blamed := crash.Threads[crash.Blame.Thread].Frames[crash.Blame.Frame] // Blame is nil if no frame stands out.
	fmt.Printf("%s in %s at %s:%d\n", crash.Signal.Name, blamed.Function, blamed.File, blamed.Line)
	fmt.Println(crash.Findings[0].Code)
	// Output:
	// SIGSEGV in notify at shop.c:41
	// null-call
}
