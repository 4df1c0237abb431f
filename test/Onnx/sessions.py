"""The steps that every PopART script takes."""

from shoal import popart


def make_session(builder, data_flow, replicas, accumulation=1, **options):
    settings = popart.SessionOptions()
    settings.enableReplicatedGraphs = True
    settings.replicatedGraphCount = replicas
    settings.enableGradientAccumulation = accumulation > 1
    settings.accumulationFactor = accumulation
    with popart.DeviceManager().acquireAvailableDevice(numIpus=replicas) as device:
        return popart.InferenceSession(
            fnModel=builder.getModelProto(),
            dataFlow=data_flow,
            deviceInfo=device,
            userOptions=settings,
            **options,
        )


def step(session, inputs):
    anchors = session.initAnchorArrays()
    session.prepareDevice()
    session.weightsFromHost()
    session.run(popart.PyStepIO(inputs, anchors))
    return anchors


def run(builder, anchors, inputs, replicas, **options):
    """Returns the anchors' arrays after one batch."""
    for name in anchors:
        builder.addOutputTensor(name)
    found = step(make_session(builder, popart.DataFlow(1, anchors), replicas, **options), inputs)
    return [found[name] for name in anchors]
