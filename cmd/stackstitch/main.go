// Stackstitch prints one annotated stack for a crashed .NET process.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/stackstitch/stackstitch/annotate"
)

func main() {
	options := annotate.Options{Stdin: os.Stdin}
	pflag.String("format", "json", "")
	pflag.Bool("all-threads", false, "")
	pflag.BoolVar(&options.GC, "gc", false, "")
	pflag.StringVar(&options.Sysroot, "sysroot", "", "")
	pflag.StringVar(&options.PerfMap, "perf-map", "", "")
	pflag.StringArrayVar(&options.Images, "images", nil, "")
	pflag.Parse()
	inputs := pflag.Args()
	if len(inputs) == 0 {
		inputs = []string{"-"}
	}
	made, err := annotate.Run(context.Background(), inputs, options)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(made)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "stackstitch:", err)
		os.Exit(1)
	}
}
