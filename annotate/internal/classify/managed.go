package classify

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/managed"
)

// frameworkNames are how the names of .NET's own methods and assemblies start.
var frameworkNames = []string{
	"System.", "Microsoft.", "Interop.", "Interop+", "Internal.", "S_P_", "InvokeStub_", "DynamicClass.InvokeStub_", "ILStubClass.",
	"lambda_method", "DynamicClass.lambda_method", "mscorlib.", "Mono.",
}

// packageNames are the first words of widely used packages, for traces that hold no better evidence.
var packageNames = strings.Fields(`Akka Amazon Autofac AutoMapper Avalonia Azure Blazorise Cake Castle ClosedXML Confluent CsvHelper Dapper Datadog
	DevExpress Discord DocumentFormat DotNetty Elastic Elasticsearch Emgu FluentAssertions FluentValidation FSharp GLib Godot Google Grpc Gtk Hangfire
	HarfBuzzSharp HotChocolate ICSharpCode ImageMagick iText LibGit2Sharp LiteDB log4net MailKit MassTransit MediatR MessagePack MimeKit MongoDB Moq
	MQTTnet MySql MySqlConnector NewRelic Newtonsoft NHibernate NLog Npgsql NServiceBus NuGet NUnit OpenCvSharp OpenTelemetry OpenTK Oracle Orleans
	Polly Pomelo ProtoBuf Quartz RabbitMQ ReactiveUI Refit Renci RestSharp Sentry Serilog Silk SixLabors SkiaSharp SQLitePCL StackExchange
	Swashbuckle Syncfusion Telerik Tmds UnityEngine Xunit YamlDotNet Yarp
	Microsoft.AspNetCore Microsoft.Azure Microsoft.Data Microsoft.EntityFrameworkCore Microsoft.Extensions Microsoft.FSharp`)

// family is the start of a method's or an assembly's name, which one author's code tends to share.
func family(name string) string {
	words := strings.SplitN(name, ".", 3)
	if len(words) == 3 && (words[0] == "Microsoft" || words[0] == "Internal") {
		return words[0] + "." + words[1]
	}
	outermost, _, _ := strings.Cut(words[0], "+")
	return outermost
}

// families is what the traces of a process show of the application's names.
type families struct {
	// entry have the program's Main. built have a source file at a path of the machine that built them.
	entry, built map[string]bool
}

func (known families) learn(frames callstack.Frames) {
	for i := range frames {
		p := frames[i].Place
		if p.Kind != backtrace.Managed || p.Function == "" || i > 0 && p == frames[i-1].Place || strings.HasPrefix(p.Function, "System.") {
			continue
		}
		name := family(p.Function)
		if anyof.Contains(p.Function+"(", ".Main(", "<Main>", ".main(") {
			known.entry[name] = true
		}
		// A build for publishing replaces the folder of its sources by /_/.
		if p.File != "" && !strings.HasPrefix(p.File, "/_/") && !slices.Contains(packageNames, name) {
			known.built[name] = true
		}
	}
}

// managedOwner goes by the best evidence that there is: the program's list of its dependencies, where the assembly
// lies, its PDB, the source files in the traces, and last the name.
func (c *classifier) managedOwner(p *callstack.Place) callstack.Owner {
	name, file := cmp.Or(p.Function, p.Module), pathOf(p)
	isFramework, kin := anyof.HasPrefix(name, frameworkNames...), family(name)
	switch listed := c.listedOwner(p.Module); {
	case name == "":
		return callstack.Nobody
	case roleOf(p) == callstack.Marshals || strings.Contains(name, "lambda_method"):
		return callstack.Framework
	case listed == callstack.Package && strings.HasPrefix(p.Module, "System."):
		return callstack.Framework // a newer version than the runtime's own
	case listed != callstack.Nobody:
		return listed
	case strings.Contains(file, "/shared/Microsoft.") || strings.HasPrefix(name, "System."):
		return callstack.Framework
	case strings.Contains(file, "/.nuget/packages/"):
		return callstack.Package
	case c.entry[kin] || c.built[kin] || p.Provenance.HasPDB && !strings.HasPrefix(p.Provenance.Company, "Microsoft") && !slices.Contains(packageNames, kin):
		return callstack.Application
	case isFramework:
		return callstack.Framework
	case slices.Contains(packageNames, kin) || len(c.built) > 0 && p.Function != "":
		return callstack.Package
	default:
		return callstack.Application
	}
}

// listedOwner returns whose a file is by what the host was told: the assembly to run, and its deps.json.
func (c *classifier) listedOwner(file string) callstack.Owner {
	if file == "" {
		return callstack.Nobody
	}
	switch kind := c.target.Runtime.LibraryOf(file); {
	case kind == managed.Project || file == c.target.Runtime.EntryAssembly():
		return callstack.Application
	case kind == managed.Package:
		return callstack.Package
	case kind == managed.RuntimePack:
		return callstack.Framework
	default:
		return callstack.Nobody
	}
}
