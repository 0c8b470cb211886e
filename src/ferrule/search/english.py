"""What is known about words before any document is seen. The lists are model-written.

A library of three skills cannot tell that "file" is a common word and "migration" is not.
"""

STOP = """
a about above across after again against all almost along already also although always am among an
and another any anybody anyone anything anyway are aren around as at be because been before being
below between both but by can cannot could couldn d did didn do does doesn doing don done down
during e each eg either else enough etc even ever every everything few for from further g had hadn
has hasn have haven having he hello her here hers hey hi him his how however i ie if in instead into
is isn it its itself just kindly let lets ll m may maybe me might mine more most much must my myself
need needed needs neither no nor not now of off often oh ok okay on once only onto or other others
otherwise our ours out over own per perhaps please pls quite rather re really s same shall she
should shouldn since so some somebody someone something still such sure t than thank thanks that the
their theirs them themselves then there therefore these they thing things this those though through
thus to too under unless until up upon us use used uses using ve very via want wanted wants was wasn
we well were weren what whatever when whenever where whether which while who whom whose why will
with within without won would wouldn yeah yes yet you your yours yourself
"""
"""Words that say nothing about a subject."""

COMMON = """
ability able access accurate action actual add additional advice agent allow answer app application
apply approach appropriate area argument ask assist assistance assistant available avoid back bad
base based basic begin best better big bit block break brief bring bug build call care case cause
certain change check choose class clean clear close code come command comment common compare
complete complex comprehensive consider contain content context continue convert copy correct count
cover create current currently custom data day default define delete describe description detail
detailed determine develop development difference different directory discover display easy edit
effective empty enable end ensure entire entry error exact example exist expect expert explain
explore fail fast feature feel field figure file final find fine finish first five fix focus folder
follow form format four full function general generate get give given go good got great guidance
guide handle happen hard help helper high idea identify implement important improve include info
information input insight inside instruction interest issue item keep key kind know large last later
latest learn leave left level like line list little load local long look lot low made main make
manage many match md mean mention message method minute miss mode modify move multiple name new next
note number object offer old one open operation option order output overview parameter part
particular pass path pattern people perform pick place point possible practice prefer present
previous print problem process produce program project proper provide purpose put py question quick
read ready real reason recent recommend reference regarding related relevant remove rename replace
reply request require response result retrieve return right rule run save say script second see seem
select send server service set several short show side simple single size skill small solution sort
source specific specify standard start state step stop string structure suggest support system take
task tell test text think three time today tool top total trigger true try turn txt two type
understand update user value variable various version view way week whole word work workflow write
wrong year
"""
"""Words that turn up in requests and descriptions on any subject."""

UPKEEP = """
argument array attribute broken bug button callback class cli column config constant counter crash
docstring duplicate enum exception fail field fix flag folder footer function handler header helper
icon ignore import label leak line link loop method misaligned missing misspelt module null option
parameter path property readme regex rename return script string timeout twice typo
undefined unused variable warning wrong
"""
"""Words for the parts of a program and their faults, which mark everyday work on one's code."""
