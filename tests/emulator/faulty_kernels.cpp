// Small kernels that each break one of the emulator's rules, and a few that come close but are right.
// The line that must be blamed ends in "// breaks <rule>"; test_rules.py reads this file for those marks.
#include "kernel_operator.h"
#include "op_impl/emulator/soc.h"

namespace {

using namespace AscendC;
namespace emulator = mco::emulator;

constexpr uint32_t kCount = 128;  // floats in x, y, the workspace and each buffer

// Each kernel gets these ready-made. `a` and `b` hold ones.
struct Bench {
  Bench() {
    GlobalTensor<float>* tensors[] = {&x, &y, &workspace};
    for (size_t i = 0; i < 3; ++i) {
      tensors[i]->SetGlobalBuffer(reinterpret_cast<float*>(emulator::GlobalMemory::AddressOf(i)));
    }
    pipe.InitBuffer(in, 2, kCount * sizeof(float));
    pipe.InitBuffer(out, 2, kCount * sizeof(float));
    for (LocalTensor<float>* tensor : {&a, &b, &blank}) {
      TBuf<TPosition::VECCALC> buffer;
      pipe.InitBuffer(buffer, kCount * sizeof(float));
      *tensor = buffer.Get<float>();
    }
    Duplicate(a, 1.0f, kCount);
    Duplicate(b, 1.0f, kCount);
    PipeBarrier<PIPE_ALL>();
  }

  template <HardEvent kEvent>
  void Flag() {
    SetFlag<kEvent>(EVENT_ID0);
    WaitFlag<kEvent>(EVENT_ID0);
  }

  TPipe pipe;
  TQue<TPosition::VECIN, 1> in;
  TQue<TPosition::VECOUT, 1> out;
  GlobalTensor<float> x, y, workspace;
  LocalTensor<float> a, b, blank;
};

template <class T>
LocalTensor<T> As(const LocalTensor<float>& tensor) {
  return tensor.ReinterpretCast<T>();
}

struct Case {
  uint32_t cores;
  void (*run)();
};

std::map<std::string, Case> cases;

#define KERNEL(name, cores)                                                              \
  struct name : Bench {                                                                  \
    void Run();                                                                          \
  };                                                                                     \
  const bool name##Listed = cases.insert({#name, {cores, [] { name().Run(); }}}).second; \
  void name::Run()

KERNEL(Bfloat16Arithmetic, 1) {
  Add(As<bfloat16_t>(a), As<bfloat16_t>(a), As<bfloat16_t>(b), 16);  // breaks dtype
}

KERNEL(IntegerExp, 1) {
  Exp(As<int32_t>(a), As<int32_t>(b), 8);  // breaks dtype
}

KERNEL(FloatStraightToInt8, 1) {
  Cast(As<int8_t>(a), b, RoundMode::CAST_RINT, 32);  // breaks dtype
}

KERNEL(Bfloat16WithoutRounding, 1) {
  Cast(As<bfloat16_t>(a), b, RoundMode::CAST_NONE, 16);  // breaks round-mode
}

KERNEL(WideningWithRounding, 1) {
  Cast(a, As<half>(b), RoundMode::CAST_RINT, 16);  // breaks round-mode
}

KERNEL(MaskTooLong, 1) {
  Add(a, a, b, 65, 1, {});  // breaks range
}

KERNEL(TooManyRepeats, 1) {
  Adds(a, b, 1.0f, 64, 256, {1, 1, 0, 0});  // breaks range
}

KERNEL(RepeatStrideWraps, 1) {
  Add(a, a, b, 64, 1, {1, 1, 1, 8, 8, 256});  // breaks range
}

KERNEL(DestinationBlockStrideZero, 1) {
  Abs(a, b, 64, 1, {0, 1, 8, 8});  // breaks range
}

KERNEL(TooManyCopyBlocks, 1) {
  DataCopyPad(y, a, {4096, 4, 0, 0, 0});  // breaks range
}

KERNEL(ReservedEventId, 1) {
  SetFlag<HardEvent::V_MTE3>(EVENT_ID6);  // breaks range
}

KERNEL(MisalignedOperand, 1) {
  Add(a, a, b[4], 8);  // breaks alignment
}

KERNEL(MisalignedCopy, 1) {
  DataCopyPad(a[1], x, {1, 4, 0, 0, 0}, {});  // breaks alignment
}

KERNEL(GatherByElementIndex, 1) {
  CreateVecIndex(As<int32_t>(blank), 0, 8);
  Gather(a, b, As<uint32_t>(blank), 0, 8);  // breaks alignment
}

KERNEL(CopyRoundedDown, 1) {
  DataCopy(a, x, 12);  // breaks copy-length
}

KERNEL(CopyOfHalfAnElement, 1) {
  DataCopyPad(y, a, {1, 6, 0, 0, 0});  // breaks copy-length
}

KERNEL(ShiftedInPlace, 1) {
  Add(a[8], a, b, 64);  // breaks overlap
}

KERNEL(WidenedInPlace, 1) {
  Cast(a, As<half>(a), RoundMode::CAST_NONE, 64);  // breaks overlap
}

KERNEL(RepeatReadsEarlierResult, 1) {
  Muls(a, a, 2.0f, 64, 2, {1, 1, 8, 0});  // breaks overlap
}

KERNEL(GatherInPlace, 1) {
  Duplicate(As<uint32_t>(b), 0u, 8);
  Gather(a, a, As<uint32_t>(b), 0, 8);  // breaks overlap
}

KERNEL(UbOverflow, 1) {
  TBuf<TPosition::VECCALC> large;
  pipe.InitBuffer(large, 196352 - 7 * kCount * sizeof(float));
  pipe.InitBuffer(large, 1);  // breaks ub-overflow
}

KERNEL(PastTheBuffer, 1) {
  Add(a, a, b, kCount + 1);  // breaks bounds
}

KERNEL(PaddingPastTheBuffer, 1) {
  DataCopyPad(a, x, {17, 4, 0, 0, 0}, {});  // breaks bounds
}

KERNEL(PastTheTensor, 1) {
  DataCopy(a, x[8], kCount);  // breaks bounds
}

KERNEL(BeforeTheTensor, 1) {
  x.GetValue(-1);  // breaks bounds
}

KERNEL(BufferNeverReserved, 1) {
  TBuf<TPosition::VECCALC> forgotten;
  Abs(forgotten.Get<float>(), a, 8);  // breaks bounds
}

KERNEL(ResultFromBlankMemory, 1) {
  Add(a, a, blank, kCount);
  Flag<HardEvent::V_MTE3>();
  DataCopy(y, a, kCount);  // breaks uninitialised
}

KERNEL(SumOverPadding, 1) {
  DataCopyPad(a, x, {1, 12, 0, 0, 0}, {});
  Flag<HardEvent::MTE2_V>();
  WholeReduceSum(b, a, 8, 1, 1, 1, 8);
  Flag<HardEvent::V_S>();
  b.GetValue(0);  // breaks uninitialised
}

KERNEL(StaleQueueBuffer, 1) {
  for (uint32_t tile = 0; tile < 3; ++tile) {
    LocalTensor<float> t = out.AllocTensor<float>();
    if (tile < 2) Duplicate(t, 0.0f, 8);
    out.EnQue(t);
    t = out.DeQue<float>();
    DataCopy(y[8 * tile], t, 8);  // breaks uninitialised
    out.FreeTensor(t);
  }
}

KERNEL(BlankWorkspace, 1) {
  DataCopy(a, workspace, 8);  // breaks uninitialised
}

KERNEL(NoDeqScale, 1) {
  Cast(As<half>(a), As<int32_t>(b), RoundMode::CAST_NONE, 16);  // breaks uninitialised
}

KERNEL(ThreeTensorsFromTwoBuffers, 1) {
  in.AllocTensor<float>();
  in.AllocTensor<float>();
  in.AllocTensor<float>();  // breaks queue
}

KERNEL(DeQueOfNothing, 1) {
  in.DeQue<float>();  // breaks queue
}

KERNEL(QueueTooShallow, 1) {
  in.EnQue(in.AllocTensor<float>());
  in.EnQue(in.AllocTensor<float>());  // breaks queue
}

KERNEL(WrongQueue, 1) {
  out.EnQue(in.AllocTensor<float>());  // breaks queue
}

KERNEL(UseAfterFree, 1) {
  LocalTensor<float> t = in.AllocTensor<float>();
  in.FreeTensor(t);
  Abs(a, t, 8);  // breaks queue
}

KERNEL(UseWithoutDeQue, 1) {
  LocalTensor<float> t = in.AllocTensor<float>();
  in.EnQue(t);
  Abs(a, t, 8);  // breaks queue
}

KERNEL(FreedTwice, 1) {
  LocalTensor<float> t = in.AllocTensor<float>();
  in.FreeTensor(t);
  in.FreeTensor(t);  // breaks queue
}

KERNEL(NineInputBuffers, 1) {
  TQue<TPosition::VECIN, 1> more;
  pipe.InitBuffer(more, 7, 32);  // breaks queue
}

KERNEL(SecondPipe, 1) {
  TPipe another;  // breaks queue
}

KERNEL(NeverFreed, 1) {
  in.AllocTensor<float>();  // breaks leak
}

KERNEL(NeverDequeued, 1) {
  in.EnQue(in.AllocTensor<float>());  // breaks leak
}

KERNEL(ComputeBeforeTheLoadEnds, 1) {
  DataCopy(a, x, kCount);
  Abs(b, a, kCount);  // breaks sync
}

KERNEL(StoreBeforeTheComputeEnds, 1) {
  Abs(b, a, kCount);
  DataCopy(y, b, kCount);  // breaks sync
}

KERNEL(ReloadWhileStillRead, 1) {
  Abs(b, a, kCount);
  DataCopy(a, x, kCount);  // breaks sync
}

KERNEL(FlagSetTooEarly, 1) {
  SetFlag<HardEvent::MTE2_V>(EVENT_ID0);
  DataCopy(a, x, kCount);
  WaitFlag<HardEvent::MTE2_V>(EVENT_ID0);
  Abs(b, a, kCount);  // breaks sync
}

KERNEL(InputQueueDoesNotCoverStores, 1) {
  LocalTensor<float> t = in.AllocTensor<float>();
  DataCopy(t, x, kCount);
  in.EnQue(t);
  DataCopy(y, in.DeQue<float>(), kCount);  // breaks sync
}

KERNEL(TwoLoadsOfOnePlace, 1) {
  DataCopy(a, x, 8);
  DataCopy(a, x[8], 8);  // breaks sync
}

KERNEL(ScalarLoadsTooEarly, 1) {
  DataCopy(workspace, a, 8);
  workspace.GetValue(0);  // breaks sync
}

KERNEL(LoadBeforeOwnStoreEnds, 1) {
  DataCopy(workspace, a, 8);
  DataCopy(b, workspace, 8);  // breaks sync
}

KERNEL(LoadOfAnotherCoresStore, 2) {
  if (GetBlockIdx() == 0) DataCopy(workspace, a, 8);
  if (GetBlockIdx() == 1) DataCopy(b, workspace, 8);  // breaks sync
}

KERNEL(OneCoreSkipsSyncAll, 2) {
  if (GetBlockIdx() == 1) SyncAll();  // breaks sync
}

KERNEL(WaitWithoutSet, 1) {
  WaitFlag<HardEvent::MTE2_V>(EVENT_ID0);  // breaks flag
}

KERNEL(SetTwice, 1) {
  SetFlag<HardEvent::MTE2_V>(EVENT_ID1);
  SetFlag<HardEvent::MTE2_V>(EVENT_ID1);  // breaks flag
}

KERNEL(FlagLeftSet, 1) {
  SetFlag<HardEvent::V_MTE2>(EVENT_ID0);  // breaks flag
}

KERNEL(CopyOfAFreshResult, 1) {
  Abs(a, b, kCount);
  DataCopy(blank, a, kCount);  // breaks barrier
}

KERNEL(UseOfAFreshCopy, 1) {
  DataCopy(blank, a, kCount);
  Abs(b, blank, kCount);  // breaks barrier
}

KERNEL(CopyOverWhatIsStillRead, 1) {
  Abs(blank, a, kCount);
  DataCopy(a, b, kCount);  // breaks barrier
}

KERNEL(GatherOfAFreshResult, 1) {
  Duplicate(As<uint32_t>(b), 0u, 8);
  Abs(a, a, 8);
  Gather(blank, a, As<uint32_t>(b), 0, 8);  // breaks barrier
}

KERNEL(GatheredSourceOverwritten, 1) {
  Duplicate(As<uint32_t>(b), 0u, 8);
  Gather(blank, a, As<uint32_t>(b), 0, 8);
  Abs(a, blank, 8);  // breaks barrier
}

KERNEL(FreedBuffersHoldTheEventIds, 1) {
  TQue<TPosition::VECIN, 1> more;
  pipe.InitBuffer(more, 6, 32);
  for (int i = 0; i < 6; ++i) {
    pipe.FetchEventID(HardEvent::V_MTE2);
    LocalTensor<float> t = more.AllocTensor<float>();
    more.FreeTensor(t);
  }
  pipe.FetchEventID(HardEvent::V_MTE2);  // breaks event-id
}

KERNEL(PickedIdIsTheQueues, 1) {
  LocalTensor<float> t = in.AllocTensor<float>();
  in.FreeTensor(t);
  SetFlag<HardEvent::V_MTE2>(EVENT_ID0);  // breaks event-id
}

KERNEL(FetchedIdKeptAcrossEnQue, 1) {
  SetFlag<HardEvent::MTE2_V>(pipe.FetchEventID(HardEvent::MTE2_V));
  in.EnQue(in.AllocTensor<float>());  // breaks event-id
}

KERNEL(CoresShareOneElement, 2) {
  DataCopyPad(y[63 * GetBlockIdx()], a, {1, 64 * sizeof(float), 0, 0, 0});  // breaks write-race
}

KERNEL(WritesItsInput, 1) {
  DataCopy(x, a, 8);  // breaks input-written
}

KERNEL(TailLeftOut, 1) {
  DataCopy(y, a, kCount - 8);  // breaks unwritten
}

KERNEL(OrderOfIntegers, 1) {
  Compare(As<uint8_t>(blank), As<int32_t>(a), As<int32_t>(b), CMPMODE::LT, 64);  // breaks dtype
}

KERNEL(Bfloat16Sigmoid, 1) {
  Sigmoid(As<bfloat16_t>(a), As<bfloat16_t>(b), 16);  // breaks dtype
}

KERNEL(NarrowingAxpy, 1) {
  Axpy(As<half>(a), b, 1.0f, 16);  // breaks dtype
}

KERNEL(ComparisonOfPartOfARepeat, 1) {
  Compares(As<uint8_t>(blank), a, 0.0f, CMPMODE::LT, 72);  // breaks range
}

KERNEL(ShiftBeyondTheWord, 1) {
  ShiftLeft(As<uint32_t>(a), As<uint32_t>(b), 33u, 8);  // breaks range
}

KERNEL(CopyGapWraps, 1) {
  DataCopy(a, x, {1, 1, 65536, 0});  // breaks range
}

KERNEL(CountedMaskPastTheBuffer, 1) {
  SetMaskCount();
  SetVectorMask<float, MaskMode::COUNTER>(kCount + 1);
  Abs<float, false>(a, b, MASK_PLACEHOLDER, 1, {});  // breaks bounds
}

KERNEL(ReductionScratchTooSmall, 1) {
  ReduceMax(b, a, blank[kCount - 8], 64, 5, 0);  // breaks bounds
}

KERNEL(SigmoidInPlace, 1) {
  Sigmoid(a, a, kCount);  // breaks overlap
}

KERNEL(NoRoomForSelect, 1) {
  TBuf<TPosition::VECCALC> large;
  pipe.InitBuffer(large, 184 * 1024 - 7 * kCount * sizeof(float));
  Select(a, As<uint8_t>(b), a, 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64);
  pipe.InitBuffer(large, 32);
  Select(a, As<uint8_t>(b), a, 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64);  // breaks ub-overflow
}

KERNEL(PlacedBeyondUb, 1) {
  LocalTensor<float>(TPosition::VECCALC, 192 * 1024 - 32, 8);
  LocalTensor<float>(TPosition::VECCALC, 192 * 1024 - 32, 9);  // breaks ub-overflow
}

KERNEL(AllocatorDoesNotAlign, 1) {
  LocalMemAllocator<Hardware::UB> allocator;
  allocator.Alloc<float, 7>();
  allocator.Alloc<float, 8>();  // breaks alignment
}

KERNEL(SelectedByBlankBits, 1) {
  Compare(As<uint8_t>(b), a, blank, CMPMODE::LT, 64);
  Select(a, As<uint8_t>(b), a, a, SELMODE::VSEL_CMPMASK_SPR, 64);
  a.GetValue(0);  // breaks uninitialised
}

KERNEL(ScratchIsSpoiled, 1) {
  ReduceMax(blank, a, a, kCount);
  a.GetValue(0);  // breaks uninitialised
}

KERNEL(QueueOutlivesReset, 1) {
  pipe.Reset();
  in.AllocTensor<float>();  // breaks queue
}

KERNEL(FailedAssertion, 1) {
  ascendc_assert(kCount == 128);
  ascendc_assert(kCount < 64, "%u is too many", kCount);  // breaks assert
}

KERNEL(Trapped, 1) {
  Trap();  // breaks assert
}

KERNEL(CompilerOrdersTheScalarPipe, 1) {
  Abs(b, a, kCount);
  a.SetValue(0, b.GetValue(0));
  Abs(b, a, kCount);
  b.SetValue(1, 0);
  DataCopy(y, b, kCount);
}

KERNEL(ComparedPaddingIsNeverStored, 1) {
  Duplicate(blank, 2.0f, 13);
  Compare(As<uint8_t>(b), a, blank, CMPMODE::LT, 64);
  Select(a, As<uint8_t>(b), blank, a, SELMODE::VSEL_TENSOR_TENSOR_MODE, 13);
  Flag<HardEvent::V_MTE3>();
  DataCopy(y, a, kCount);
}

KERNEL(SecondPipeWithABoundQueue, 1) {
  pipe.Destroy();
  TPipe next;
  TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> through;
  TBuf<> buffer;
  next.InitBuffer(through, 1, kCount * sizeof(float));
  next.InitBuffer(buffer, 64);
  ASSERT(buffer.GetWithOffset<float>(8, 32).GetPhyAddr() == kCount * sizeof(float) + 32);
  LocalTensor<float> t = through.AllocTensor<float>();
  ASSERT(t.GetSize() == kCount && !through.HasIdleBuffer() && through.VacantInQue());
  DataCopy(t, x, kCount);
  through.EnQue(t);
  ASSERT(through.HasTensorInQue() && through.GetTensorCountInQue() == 1 && !through.VacantInQue());
  DataCopy(y, through.DeQue<float>(), kCount);
  through.FreeTensor(t);
}

KERNEL(GatherMaskInPlace, 1) {
  uint64_t kept;
  GatherMask(a, a, 2, false, 0, {1, 2, 8, 0}, kept);
  Flag<HardEvent::V_MTE3>();
  DataCopy(y, a, kCount);
}

KERNEL(OrderedThroughAThirdPipe, 1) {
  DataCopy(a, x, kCount);
  Flag<HardEvent::MTE2_V>();
  Flag<HardEvent::V_MTE3>();
  DataCopy(y, a, kCount);
}

KERNEL(BlankPaddingIsNeverStored, 1) {
  DataCopyPad(blank, x, {1, 12, 0, 0, 0}, {});
  Flag<HardEvent::MTE2_V>();
  Add(blank, blank, a, kCount);
  Flag<HardEvent::V_MTE3>();
  DataCopyPad(y, blank, {1, 12, 0, 0, 0});
  DataCopyPad(y[3], a, {1, (kCount - 3) * sizeof(float), 0, 0, 0});
}

KERNEL(CopyBetweenBarriers, 1) {
  Abs(a, b, kCount);
  PipeBarrier<PIPE_V>();
  DataCopy(blank, a, kCount);
  PipeBarrier<PIPE_V>();
  Abs(a, blank, kCount);
  Flag<HardEvent::V_MTE3>();
  DataCopy(y, a, kCount);
}

KERNEL(EightBuffersAndAnAllocatedId, 1) {
  TQue<TPosition::VECIN, 1> more;
  pipe.InitBuffer(more, 6, 32);
  const TEventID id = pipe.AllocEventID<HardEvent::MTE2_V>();
  SetFlag<HardEvent::MTE2_V>(id);
  for (int i = 0; i < 24; ++i) {
    auto& queue = i % 4 ? more : in;
    queue.EnQue(queue.AllocTensor<float>());
    LocalTensor<float> t = queue.DeQue<float>();
    queue.FreeTensor(t);
  }
  WaitFlag<HardEvent::MTE2_V>(id);
  pipe.ReleaseEventID<HardEvent::MTE2_V>(id);
  DataCopy(y, a, kCount);
}

KERNEL(AccumulatesAcrossRepeats, 1) {
  Add(b, a, b, 64, 2, {1, 1, 1, 0, 8, 0});
  Flag<HardEvent::V_MTE3>();
  DataCopy(y, b, kCount);
}

KERNEL(PaddingOfTheWorkspaceIsStored, 1) {
  DataCopy(workspace, a, 64);
  PipeBarrier<PIPE_ALL>();
  DataCopy(b, workspace, kCount);
  PipeBarrier<PIPE_ALL>();
  DataCopy(y, b, 64);
  DataCopy(y[64], b[64], 64);  // breaks uninitialised
}

KERNEL(TailRoundedUp, 1) {
  DataCopy(a, x[4], kCount);  // breaks tail
}

KERNEL(FloatsReadAsHalves, 1) {
  GlobalTensor<half> halves;
  halves.SetGlobalBuffer(reinterpret_cast<half*>(x.GetPhyAddr()));
  halves.GetValue(0);  // breaks array-dtype
}

KERNEL(ScalarStoresShareACacheLine, 2) {
  y.SetValue(15 * GetBlockIdx(), 1);  // breaks write-race
}

KERNEL(ScalarStoreStillInTheCache, 1) {
  workspace.SetValue(0, 1);
  DataCopyPad(a, workspace, {1, 4, 0, 0, 0}, {});  // breaks sync
}

KERNEL(ScalarStoresCrossSyncAll, 2) {
  workspace.SetValue(16 * GetBlockIdx(), 1);
  DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(workspace[16 * GetBlockIdx()]);
  SyncAll();
  for (int i = 0; i < 64; ++i)
    y.SetValue(64 * GetBlockIdx() + i, workspace.GetValue(16 * (1 - GetBlockIdx())));
}

KERNEL(AtomicAddToNothing, 1) {
  SetAtomicAdd<float>();
  DataCopy(y, a, kCount);  // breaks uninitialised
}

KERNEL(AtomicAddRacesWithClearing, 2) {
  if (GetBlockIdx() == 0) InitOutput(y, kCount);
  SetAtomicAdd<float>();
  DataCopy(y, a, kCount);  // breaks write-race
}

KERNEL(ReadOfASumThatOthersAddTo, 2) {
  if (GetBlockIdx() == 0) InitOutput(y, kCount);
  SyncAll();
  SetAtomicAdd<float>();
  DataCopy(y, a, kCount);
  PipeBarrier<PIPE_ALL>();
  if (GetBlockIdx() == 1) DataCopy(b, y, kCount);  // breaks sync
}

KERNEL(CoresAddUpBetweenBarriers, 3) {
  if (GetBlockIdx() == 2) InitOutput(y, kCount, 0.5f);
  for (int round = 0; round < 3; ++round) {
    SyncAll();
    assert(y.GetValue(7) == 0.5f + 3 * round);
    SyncAll();
    SetAtomicAdd<float>();
    DataCopy(y, a, kCount);
    SetAtomicNone();
  }
}

KERNEL(EachCoreClearsTheBarriersFlags, 2) {
  GlobalTensor<int32_t> flags;
  flags.SetGlobalBuffer(reinterpret_cast<int32_t*>(workspace.GetPhyAddr()));
  InitOutput(flags, 16);
  SyncAll(flags, As<int32_t>(blank));
  DataCopy(y[64 * GetBlockIdx()], a, 64);
}

KERNEL(OneCoreSkipsTheSecondSyncAll, 2) {
  SyncAll();
  if (GetBlockIdx() == 0) SyncAll();  // breaks sync
}

KERNEL(SinInPlace, 1) {
  Sin(a, a, kCount);  // breaks overlap
}

KERNEL(BroadcastOfRaggedRows, 1) {
  const uint32_t to[] = {4, 5}, from[] = {1, 5};
  Broadcast<float, 2, 0>(a, b, to, from);  // breaks alignment
}

KERNEL(CoresSwapHalvesAcrossSyncAll, 2) {
  DataCopy(workspace[64 * GetBlockIdx()], a, 64);
  SyncAll();
  DataCopy(b, workspace[64 * (1 - GetBlockIdx())], 64);
  Flag<HardEvent::MTE2_MTE3>();
  DataCopy(y[64 * GetBlockIdx()], b, 64);
}

}  // namespace

// The fault's message, or an empty one.
extern "C" const char* run_kernel(const char* name) {
  static std::string message;
  std::vector<float> x(kCount), y(kCount), workspace(kCount);
  const int64_t bytes = kCount * sizeof(float);
  const Case& kernel = cases.at(name);
  emulator::Grid grid(name, kernel.cores, emulator::kUbBytes,
                      {{"x", emulator::Tensor::kInput, x.data(), bytes, sizeof(float)},
                       {"y", emulator::Tensor::kOutput, y.data(), bytes},
                       {"workspace", emulator::Tensor::kWorkspace, workspace.data(), bytes}});
  try {
    grid.Run(kernel.run);
    message.clear();
  } catch (const std::runtime_error& fault) {
    message = fault.what();
  }
  return message.c_str();
}
