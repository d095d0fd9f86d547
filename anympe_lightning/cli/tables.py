"""The flags on reading a table, which `learn` and `impute` share."""

from argparse import Namespace

from anympe_lightning.formats.tables.column_kinds import Rules


def rules_of(arguments: Namespace) -> Rules:
    kinds = dict(arguments.column)
    return Rules.of(arguments.id_column, kinds, arguments.exact_labels, arguments.unknown)
