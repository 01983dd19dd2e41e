"""The first stage of `fit`: features and a target in, logits out.

Everything that votes is an expert. A fitted gate weighs the experts' scores. Start at
`_weighing.weigh_evidence`. Nothing here is public.

====================================  =================================================
`_task`, `_experts`                   What an expert may read, and its interface
`_learners`                           Experts that learn from the labels
`_names`, `_sources`, `_links`        Votes of class names and of sources, which
                                      `_votes` turns into experts
`_teachers`, `_guesses`               Experts from other models and from weak labels
`_credence`                           Tests that tell such evidence from chance
`_kinds`, `_gathering`                Which experts a task gets
`_opinions`, `_statistics`, `_gate`   Their scores, what the gate reads, their weights
`_unfindable`                         Warnings of classes that nothing can find
`_ridge`, `_confusions`               Mathematics on arrays
====================================  =================================================
"""
