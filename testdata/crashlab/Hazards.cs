// Dies where a stack walker is easily misled: `dotnet Hazards.dll SCENARIO`.
// The tests find lines by the comments at their ends.
using System;
using System.IO;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace System.Runtime.InteropServices
{
    // .NET 5 and later know this attribute by its name.
    class SuppressGCTransitionAttribute : Attribute { }
}

namespace Hazards
{
    static unsafe class Program
    {
        const MethodImplOptions NoInline = MethodImplOptions.NoInlining;
        // The runtime has no handler for this signal, so the kernel dumps the process as it is.
        const int SIGXCPU = 24;

        [DllImport("crashnative")] static extern int decode_frame(IntPtr header, int length);
        [DllImport("crashnative")] static extern IntPtr* callers_return_slot();
        [DllImport("libc.so.6"), SuppressGCTransition] static extern int raise(int signal);

        static volatile int sink;

        [MethodImpl(NoInline)]
        static int Hot(bool crash)
        {
            sink++;
            if (crash)
                sink = decode_frame(IntPtr.Zero, 1); // hot
            return sink;
        }

        // Calls Hot for long enough that it is compiled again, with optimisation.
        static void Tiered()
        {
            for (int round = 0; round < 15; round++)
            {
                Repeat();
                Thread.Sleep(200);
            }
            sink = Hot(true); // tiered
        }

        [MethodImpl(NoInline)]
        static void Repeat()
        {
            for (int i = 0; i < 50; i++) Hot(false);
        }

        // Loops for long enough that an optimised copy takes over its frame.
        [MethodImpl(NoInline)]
        static void LongLoop(string label)
        {
            for (int i = 0; i < 1000000; i++)
                sink = Hot(i == 900000) + label.Length; // long loop
        }

        [MethodImpl(NoInline | MethodImplOptions.AggressiveOptimization)]
        static int FirstInTry(int* wild)
        {
            int value = sink;
            try
            {
                value = *wild; // first in try
                sink = value;
            }
            catch (IOException) { }
            return sink;
        }

        [MethodImpl(NoInline)]
        static void BadReference()
        {
            byte* junk = (byte*)Marshal.AllocHGlobal(64);
            new Span<byte>(junk, 64).Fill(0x5a);
            IntPtr address = (IntPtr)(junk + 16);
            Console.WriteLine($"forged 0x{(long)address:x}");
            object forged = Unsafe.As<IntPtr, object>(ref address);
            sink = decode_frame(IntPtr.Zero, 1);
            GC.KeepAlive(forged);
        }

        [MethodImpl(NoInline)]
        static int Step(int value) => value + 1;

        // To stop a thread in a loop that has calls, a collection replaces the return address of its method.
        // This dies as soon as it sees that happen, before the runtime can put the address back.
        [MethodImpl(NoInline | MethodImplOptions.AggressiveOptimization)]
        static int AwaitHijack()
        {
            raise(0);
            IntPtr* slot = callers_return_slot();
            IntPtr original = *slot;
            int value = 1;
            do
            {
                value = Step(value);
                // Slow instructions, so that the thread is mostly found here.
                value = (int)(long.MaxValue / (long.MaxValue / (long.MaxValue / (value | 1) | 1) | 1));
            } while (Volatile.Read(ref *slot) == original);
            raise(SIGXCPU);
            return value;
        }

        [MethodImpl(NoInline)]
        static void Hijack()
        {
            new Thread(() => { for (Thread.Sleep(500); ; Thread.Sleep(1)) GC.Collect(); }) { IsBackground = true }.Start();
            sink = AwaitHijack(); // hijack
        }

        // Runs a program that the runtime knows only as bytes.
        [MethodImpl(NoInline)]
        static void FromBytes(string path, string scenario)
        {
            Assembly.Load(File.ReadAllBytes(path)).EntryPoint.Invoke(null, new object[] { new[] { scenario } });
        }

        static int Main(string[] args)
        {
            switch (args[0])
            {
                case "tiered": Tiered(); break;
                case "osr": LongLoop("loop"); break;
                case "try": sink = FirstInTry((int*)0x0badf00c); break;
                case "badreference": BadReference(); break;
                case "hijack": Hijack(); break;
                case "bytes": FromBytes(args[1], args[2]); break;
            }
            return 2;
        }
    }
}
