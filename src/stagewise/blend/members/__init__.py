"""The members of the default model."""

from stagewise.blend.members.additive import AdditiveMember
from stagewise.blend.members.base import Member
from stagewise.blend.members.by_output import Conditional
from stagewise.blend.members.combinations import CombinationMember
from stagewise.blend.members.kernel import KernelMember
from stagewise.blend.members.text import TextMember
from stagewise.blend.members.trees import TreeMember
from stagewise.blend.recipes import BY_OUTPUT, GREEDY, KERNEL, ON_KERNEL, ON_WORDS, RANDOM, WORDS

MEMBERS: list[Member] = [
    TreeMember(GREEDY),
    AdditiveMember(),
    TextMember(),
    KernelMember(),
    TreeMember(ON_KERNEL, start=KERNEL),
    TreeMember(RANDOM),
    CombinationMember(),
]
"""In the order of what they usually add, since a time limit drops the last. The first must take any table."""

MINOR_MEMBERS = (AdditiveMember.name, RANDOM)
"""On a very large table these add a tenth of a percent to the kernel smoother and the other trees."""

MEMBERS_FOR_MANY_OUTPUTS: list[Member] = [
    TreeMember(GREEDY),
    TextMember(),
    KernelMember(),
    TreeMember(ON_KERNEL, start=KERNEL),
    Conditional(TreeMember(RANDOM), answer=False),
    Conditional(TreeMember(BY_OUTPUT), answer=True),
    Conditional(AdditiveMember(), answer=True),
    CombinationMember(),
]
"""Where trees have vector leaves. Those that fit each output on its own are slow, so they need a reason."""

MEMBERS_ON_WORDS: list[Member] = [TextMember(), TreeMember(ON_WORDS, start=WORDS)]
"""Where words do most of the work, and many outputs would make the other members slow."""
