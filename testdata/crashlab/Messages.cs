// Dies with something to say: `dotnet Messages.dll SCENARIO`.
#define DEBUG
using System;
using System.Collections.Generic;
using System.ComponentModel;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.Json;
using System.Threading;

namespace Messages
{
    class Outer<T>
    {
        public class Refusal<U> : ArgumentException { public Refusal() : base("refused", "order") { } }
    }

    class Silent : Exception { }

    class Broken { public static int Value = int.Parse("x"); }

    static class Program
    {
        [DllImport("libc.so.6")] static extern void abort();

        static Exception Caught(Action action)
        {
            try { action(); }
            catch (Exception e) { return e; }
            throw new InvalidOperationException("nothing was thrown");
        }

        static Exception[] Kinds() => new[]
        {
            new ArgumentNullException("invoice"),
            new ArgumentException("no name"),
            new ArgumentOutOfRangeException("count", -7, "too few"),
            new ArgumentOutOfRangeException("size", ulong.MaxValue, "too many"),
            new ArgumentOutOfRangeException("code", "XL", "no such size"),
            new ArgumentOutOfRangeException("rate", 2.5, "too high"),
            new ArgumentOutOfRangeException("open", true, "closed"),
            new ArgumentOutOfRangeException("index"),
            new ObjectDisposedException("Till"),
            new AggregateException("both", new TimeoutException("late"), new ArgumentException("bad", "price")),
            Caught(() => Console.WriteLine(Broken.Value)),
            Caught(() => File.OpenRead("/no/such/folder")),
            new FileNotFoundException("gone", "a.txt"),
            Caught(() => System.Reflection.Assembly.Load("No.Such")),
            new FileLoadException("locked", "a.dll"),
            new BadImageFormatException("torn", "a.dll"),
            Caught(() => Type.GetType("No.Such", true)),
            new MissingMethodException("Till", "Open"),
            new MissingFieldException("Till", "cash"),
            new MissingMemberException("Till", "Key"),
            new Win32Exception(2),
            new SocketException((int)SocketError.TimedOut),
            Caught(() => new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp).Connect(closed.LocalEndPoint)),
            new CultureNotFoundException("name", "xx-YY", "no such culture"),
            Caught(() => JsonSerializer.Deserialize<int[]>("[true]")),
            new Outer<int>.Refusal<List<string>>(),
            new Silent(),
        };

        // A port of this process on which nothing listens.
        static readonly Socket closed = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);

        // Its caller is not optimised, so it has a frame all the same.
        [MethodImpl(MethodImplOptions.AggressiveInlining)] static void Stop() => abort();

        static int Idle(int n) => n + 1;

        static void Main(string[] args)
        {
            Caught(() => throw new InvalidOperationException("long since handled"));
            switch (args[0])
            {
                case "failfast": Environment.FailFast("out of " + args[0].Length + " balances"); break;
                case "failfast-null": Environment.FailFast(null); break;
                case "failfast-exception": Environment.FailFast(new string('x', 300), Caught(() => throw new FormatException("the cause"))); break;
                case "assert": Debug.Assert(args.Length == 0, "stock is negative", "in aisle 4"); break;
                case "kinds":
                    closed.Bind(new IPEndPoint(IPAddress.Loopback, 0));
                    // Some make their message only when asked, so a second set says what the first would.
                    Console.WriteLine(JsonSerializer.Serialize(Kinds().Select(e => new[] { e.GetType().ToString(), e.Message })));
                    try { throw new AggregateException(Kinds()); }
                    catch (AggregateException) { abort(); }
                    break;
                case "many":
                    try { throw new AggregateException(Enumerable.Repeat(new TimeoutException(), 1000)); }
                    catch (AggregateException) { Stop(); }
                    break;
                case "many-uncaught": throw new AggregateException(Enumerable.Repeat(new TimeoutException(), 1000));
                case "threads":
                    new Thread(() => Thread.Sleep(-1)) { Name = "Kassiererin Jördis, second shift", IsBackground = true }.Start();
                    new Thread(() => Thread.Sleep(-1)) { IsBackground = true }.Start();
                    ThreadPool.QueueUserWorkItem(_ => Thread.Sleep(-1));
                    using (new Timer(_ => { }, null, 10, 10))
                    {
                        GC.Collect(2, GCCollectionMode.Forced, false);
                        for (int i = 0; i < 30; i++) Thread.Sleep(Idle(9));
                        foreach (var task in Directory.GetDirectories("/proc/self/task"))
                            Console.Write($"thread {Path.GetFileName(task)} {File.ReadAllText(task + "/comm")}");
                        abort();
                    }
                    break;
            }
        }
    }
}
