// Parks one thread under each shape of call that C# and the runtime can make, and then dies of SIGSEGV.
// Each thread first prints its stack as the runtime sees it:
//     thread <TAB> id <TAB> shape
//     frame <TAB> module <TAB> token <TAB> line <TAB> IL offset <TAB> name
// It uses only the .NET Core 3.1 API, so one build runs on every runtime since.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Linq.Expressions;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;

namespace Zoo
{
    public static class Keeper
    {
        const int GetThreadId = 186;

        [DllImport("libc.so.6")] static extern long syscall(long number);
        [DllImport("libc.so.6")] static extern int pause();

        public static readonly SemaphoreSlim Parked = new SemaphoreSlim(0);

        [MethodImpl(MethodImplOptions.NoInlining)]
        public static int Park(string shape)
        {
            var text = new StringBuilder($"thread\t{syscall(GetThreadId)}\t{shape}\n");
            foreach (StackFrame frame in new StackTrace(1, true).GetFrames())
            {
                MethodBase method = frame.GetMethod();
                // An extern method is in the trace, but has no frame.
                if (method == null || method.Attributes.HasFlag(MethodAttributes.PinvokeImpl)
                    || method.DeclaringType != null && method.MethodImplementationFlags.HasFlag(MethodImplAttributes.InternalCall)) continue;
                int token = method.DeclaringType == null ? 0 : method.MetadataToken;
                text.Append($"frame\t{method.Module.ScopeName}\t{token}\t{frame.GetFileLineNumber()}\t{frame.GetILOffset()}\t{method.Name}\n");
            }
            Console.Write(text.ToString());
            Parked.Release();
            // The JIT must believe that this can return, or it would compile the callers differently.
            while (pause() != 0) { }
            return shape.Length;
        }
    }

    public interface IAnimal
    {
        int Feed(int grams);
        int Groom() => Keeper.Park("default interface method") + 1;
    }

    abstract class Mammal : IAnimal
    {
        int IAnimal.Feed(int grams) => Digest(grams, "hay") + 1;
        protected abstract int Digest<TAmount, TFood>(TAmount amount, TFood food);
    }

    class Goat : Mammal
    {
        protected override int Digest<TAmount, TFood>(TAmount amount, TFood food) => Keeper.Park("generic virtual") + 1;
    }

    struct Pen<TKey, TValue> : IComparable<Pen<TKey, TValue>>
    {
        public TKey Key;
        public TValue Value;
        public decimal Area;

        public int CompareTo(Pen<TKey, TValue> other) => Gate<long>.Swing(this, other, 1.5).Area > 0 ? 1 : -1;

        public static class Gate<THinge>
        {
            [MethodImpl(MethodImplOptions.NoInlining)]
            public static Pen<TKey, TValue> Swing(Pen<TKey, TValue> from, Pen<TKey, TValue> to, double angle)
            {
                from.Area += Keeper.Park(to.Key.ToString()) * (decimal)angle;
                return from;
            }
        }

        public override string ToString() => Keeper.Park("boxed struct").ToString();
    }

    class Mayfly
    {
        ~Mayfly() { GC.KeepAlive(Keeper.Park("finalizer")); }
    }

    class Census
    {
        public static readonly int Count;
        static Census() { Count = Keeper.Park("static constructor"); }
    }

    class Egg
    {
        readonly int weight;
        public Egg() { weight = Keeper.Park("constructor"); }
        public int this[int day] => weight + day;
    }

    public class Warden : DispatchProxy
    {
        protected override object Invoke(MethodInfo method, object[] args) => Keeper.Park("dispatch proxy");
    }

    public static class Shapes
    {
        const MethodImplOptions NoInline = MethodImplOptions.NoInlining;

        delegate int Comparison(IntPtr left, IntPtr right);
        [DllImport("libc.so.6")] static extern void qsort(int[] items, IntPtr count, IntPtr size, Comparison compare);

        static volatile int sink;
        static Timer timer;
        static event Func<int> Bell;

        static async Task<int> Inner()
        {
            await Task.Delay(300);
            return 1;
        }

        // Runs as the continuation of Inner, on its stack.
        static async Task Outer() => sink = await Inner() + Keeper.Park("async");

        static async IAsyncEnumerable<int> Visitors()
        {
            await Task.Yield();
            yield return Keeper.Park("async iterator");
        }

        static IEnumerable<T> Herd<T>(T leader)
        {
            yield return leader;
            sink = Keeper.Park("iterator");
        }

        static void LocalFunctions(int depth)
        {
            int Climb(int level) => level == 0 ? Perch<string>() + depth : Climb(level - 1) * 2;
            static int Perch<T>() => Keeper.Park("local function") + typeof(T).Name.Length;
            sink = Climb(depth);
        }

        [MethodImpl(NoInline)] static void Escape() => throw new IOException("the gate is open");
        [MethodImpl(NoInline)] static int Weigh(Egg egg) => egg[1];
        [MethodImpl(NoInline)] static int Share(int grams, int mouths) => grams / mouths;

        static void Filter()
        {
            try { Escape(); }
            catch (IOException) when (Keeper.Park("funclet: filter") > 0) { sink++; }
        }

        static void Finally()
        {
            try
            {
                try { Escape(); }
                finally { sink = Keeper.Park("funclet: finally"); }
            }
            catch (IOException) { sink++; }
        }

        static void NestedCatch()
        {
            try { Escape(); }
            catch (IOException)
            {
                try { sink = int.Parse("many"); }
                catch (FormatException) { sink = Keeper.Park("funclet: catch"); }
            }
        }

        static void NullInFilter()
        {
            try { sink = Weigh(null); }
            catch (NullReferenceException) when (Keeper.Park("funclet: filter") > 0) { sink++; }
        }

        static void DivideInCatch()
        {
            try { sink = Share(10, 0); }
            catch (DivideByZeroException) { sink = Keeper.Park("funclet: catch"); }
        }

        static unsafe void LargeFrame(int size)
        {
            byte* fixedSize = stackalloc byte[70000];
            Span<long> varying = stackalloc long[size];
            varying[0] = fixedSize[size] + Keeper.Park("large frame");
            sink = (int)varying[size - 1];
        }

        public static int Named(string shape) => Keeper.Park(shape) + 1;
        static int Reflected(int a, long b, double c, string shape, decimal e, int f, int g, int h) => Keeper.Park(shape) + h;

        static void Emitted(AssemblyBuilderAccess access)
        {
            TypeBuilder type = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Hatchery"), access)
                .DefineDynamicModule("Hatchery").DefineType("Hatchery.Chick", TypeAttributes.Public);
            ILGenerator il = type.DefineMethod("Peep", MethodAttributes.Public | MethodAttributes.Static, typeof(int), null).GetILGenerator();
            il.Emit(OpCodes.Ldstr, "emitted type");
            il.Emit(OpCodes.Call, typeof(Keeper).GetMethod(nameof(Keeper.Park)));
            il.Emit(OpCodes.Neg);
            il.Emit(OpCodes.Ret);
            sink = ((Func<int>)type.CreateType().GetMethod("Peep").CreateDelegate(typeof(Func<int>)))();
        }

        public static int Relay(Func<string, int> park) => park("collectible assembly") + 1;

        static void Collectible()
        {
            Assembly copy = new AssemblyLoadContext("annex", isCollectible: true).LoadFromAssemblyPath(typeof(Shapes).Assembly.Location);
            sink = (int)copy.GetType("Zoo.Shapes").GetMethod(nameof(Relay)).Invoke(null, new object[] { new Func<string, int>(Keeper.Park) });
        }

        static void Multicast()
        {
            Bell += () => sink;
            Bell += () => Keeper.Park("multicast delegate");
            sink = Bell();
        }

        [MethodImpl(NoInline)]
        static void Abandon() => GC.KeepAlive(new Mayfly());

        // Each of these parks exactly one thread: its own, or one of the runtime's.
        public static readonly ThreadStart[] All =
        {
            () => Outer(),
            () => Visitors().GetAsyncEnumerator().MoveNextAsync(),
            () => sink = Herd("ewe").Select(name => name.Length).Sum(),
            () => LocalFunctions(3),
            () => sink = ((IAnimal)new Goat()).Feed(5),
            () => sink = ((IAnimal)new Goat()).Groom(),
            () => Array.Sort(new[] { new Pen<string, int> { Key = "shared struct" }, new Pen<string, int> { Key = "shared struct" } }),
            () => sink = new[] { new Pen<int, float>(), new Pen<int, float>() }.Max().Key,
            () => sink = string.Concat((object)new Pen<Goat, Guid>()).Length,
            () => sink = Census.Count,
            () => sink = Activator.CreateInstance<Egg>()[0],
            () => typeof(Shapes).GetMethod(nameof(Reflected), BindingFlags.NonPublic | BindingFlags.Static)
                .Invoke(null, new object[] { 1, 2L, 3.0, "reflection", 5m, 6, 7, 8 }),
            () => sink = ((Expression<Func<int>>)(() => Keeper.Park("expression tree") + 1)).Compile()(),
            () => sink = DispatchProxy.Create<IAnimal, Warden>().Feed(1),
            () => Emitted(AssemblyBuilderAccess.Run),
            () => Emitted(AssemblyBuilderAccess.RunAndCollect),
            Collectible, Multicast, Filter, Finally, NestedCatch, NullInFilter, DivideInCatch,
            () => LargeFrame(100),
            () => qsort(new[] { 2, 1 }, (IntPtr)2, (IntPtr)4, (left, right) => Keeper.Park("native callback")),
            () => sink = new Lazy<int>(() => new ConcurrentDictionary<string, int>().GetOrAdd("lazy value", Named)).Value,
            () => new Regex("o+", RegexOptions.Compiled).Replace("zoo", match => Named("regular expression").ToString()),
            () => Parallel.For(0, 1, index => sink = Named("parallel loop")),
            () => ThreadPool.QueueUserWorkItem(state => sink = Named("thread pool")),
            () => timer = new Timer(state => sink = Named("timer"), null, 1, Timeout.Infinite),
            () => { Abandon(); GC.Collect(); },
        };
    }

    static class Program
    {
        [DllImport("crashnative")] static extern int decode_frame(IntPtr header, int length);

        static int Main()
        {
            ThreadPool.SetMinThreads(8, 8);
            foreach (ThreadStart shape in Shapes.All)
            {
                new Thread(shape, 512 * 1024) { IsBackground = true }.Start();
                Keeper.Parked.Wait();
            }
            Console.WriteLine($"shapes\t{Shapes.All.Length}");
            // Let the last thread reach pause(), and the background compiler finish.
            Thread.Sleep(500);
            return decode_frame(IntPtr.Zero, 0) + 1;
        }
    }
}
